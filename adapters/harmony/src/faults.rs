//! Crashes and freezes, from the fault logger. Its folder is closed to the shell, so hidumper is asked.

use std::collections::BTreeSet;

use tapproof_driver::shell::quote;
use tapproof_screen::Crash;
use tapproof_types::ids::AppId;

use crate::phone::{Lost, Phone, Said};

pub(crate) const LIST: &str = "hidumper -s 1201 -a '-p Faultlogger -l'";

/// The names of the fault logs that are no news. `None` until the list has been read.
pub(crate) struct Faults(Option<BTreeSet<String>>);

impl Faults {
    /// Takes the answer to [`LIST`] as the past.
    pub(crate) fn since(listing: &Said) -> Self {
        Self(parse_list(&listing.text()))
    }

    /// Whether a later answer to [`LIST`] can be read, and has nothing new of this app.
    pub(crate) fn lacks(&self, listing: &Said, app: &AppId) -> bool {
        let (Some(known), Some(now)) = (&self.0, parse_list(&listing.text())) else { return false };
        now.difference(known).filter_map(|name| parse_name(name)).all(|(_, other)| other != *app)
    }

    /// What a later answer to [`LIST`] adds; `None` when that cannot be told.
    pub(crate) async fn news(&mut self, phone: &Phone, listing: &Said) -> Result<Option<Vec<Crash>>, Lost> {
        let Some(now) = parse_list(&listing.text()) else { return Ok(None) };
        let Some(known) = &mut self.0 else {
            self.0 = Some(now);
            return Ok(None);
        };
        let mut crashes = Vec::new();
        for name in now.difference(known) {
            let Some((kind, app_id)) = parse_name(name) else { continue };
            let request = quote(&format!("-p Faultlogger -f {name}"));
            let [log] = phone.read([&format!("hidumper -s 1201 -a {request}")]).await?;
            crashes.push(Crash { app_id, hang: kind == "appfreeze", detail: detail(kind, &log.text()) });
        }
        // Only now, so that a read which is dropped half-way loses none.
        known.extend(now);
        Ok(Some(crashes))
    }
}

fn parse_list(listing: &str) -> Option<BTreeSet<String>> {
    let is_list = listing.contains("Fault log list") || listing.contains("No fault log exist");
    is_list
        .then(|| listing.lines().map(str::trim).filter(|name| parse_name(name).is_some()).map(str::to_owned).collect())
}

/// `KIND-BUNDLE-UID-TIME`. An app's other processes are `BUNDLE:NAME`.
fn parse_name(name: &str) -> Option<(&str, AppId)> {
    let (kind, rest) = name.split_once('-')?;
    let process = rest.rsplitn(3, '-').nth(2)?;
    let is_fatal = matches!(kind, "jscrash" | "cppcrash" | "cjerror" | "appfreeze");
    Some((kind, process.split(':').next()?.parse().ok()?)).filter(|_| is_fatal)
}

/// The reason on one line, then the log from there on, which leaves out the header that describes the phone.
fn detail(kind: &str, log: &str) -> String {
    let lines: Vec<&str> = log.lines().skip_while(|line| !line.starts_with("Reason:")).take(60).collect();
    let field = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let headline: Vec<&str> = [Some(kind), field("Reason:"), field("Error message:")].into_iter().flatten().collect();
    [&[headline.join(": ").as_str()], lines.get(1..).unwrap_or_default()].concat().join("\n")
}
