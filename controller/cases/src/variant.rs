//! What sweeps and audits share: a plan with steps put before its own, the requests to watch, and the screens of a run.

use tapproof_client::Client;
use tapproof_plan::{Action, Plan, Step, traffic::Address};
use tapproof_protocol::{event::Fact, task::TaskResult};
use tapproof_screen::Screen;
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::{AppId, Digest},
};

use crate::case::literal;

/// A screen, and how many of the plan's steps had acted by then.
pub(crate) struct StepScreen {
    pub(crate) after_steps: usize,
    pub(crate) screen: Screen,
}

/// The plan with these steps before its own, and a tag that keeps its runs out of the plan's history.
pub(crate) fn led_by(actions: impl IntoIterator<Item = Action>, goal: String, plan: &Plan, tag: &str) -> Plan {
    let mut led = Plan { goal, ..plan.clone() };
    let first = if led.setup.is_empty() { &mut led.steps } else { &mut led.setup };
    first.splice(0..0, actions.into_iter().map(Step::from));
    led.budgets.max_steps = led.budgets.max_steps.max(led.all_steps().count());
    led.tags.extend([tag, tapproof_store::flaky::CHANGED_ON_PURPOSE].map(str::to_owned));
    led
}

/// A phone carries other apps' traffic too, and a browser its own, so only what is named is watched. A web app names
/// its site. For any other app there is none, unless some are `given`.
pub(crate) fn urls_to_watch(plan: &Plan, given: &[String]) -> Vec<String> {
    let origin = plan.app_id.as_ref().map(AppId::identity).unwrap_or_default();
    match Address::parse(&origin) {
        _ if !given.is_empty() => given.to_vec(),
        Some(address) => hosts_of_site(address.host),
        None => Vec::from_iter((plan.platform == Some(Platform::Mock)).then(|| "*".to_owned())),
    }
}

pub(crate) fn watches(urls: &[String]) -> impl Iterator<Item = Action> {
    urls.iter().map(|url| Action::WatchTraffic { url: literal(url), method: None })
}

/// The screen at which each step's wait ended, and the last of all. Those between may be half drawn.
pub(crate) async fn step_screens(client: &Client, result: &TaskResult) -> Result<Vec<StepScreen>, Error> {
    let (mut looks, mut done, mut has_acted) = (Vec::<(usize, Digest)>::new(), 0, false);
    let before_teardown = result.steps.partition_point(|step| !step.is_in_teardown());
    for event in client.events(&result.task_id).await? {
        match event.fact {
            Fact::StepStarted { index, .. } if index >= before_teardown => break,
            Fact::StepStarted { index, .. } => (done, has_acted) = (index, false),
            Fact::Verifying {} => (done, has_acted) = (before_teardown, false),
            Fact::Intent(_) => has_acted = true,
            Fact::Observed { screen, .. } => {
                let after = done + usize::from(has_acted);
                looks.pop_if(|(last, _)| *last == after);
                looks.push((after, screen.digest));
            }
            _ => {}
        }
    }
    let mut step_screens = Vec::new();
    for (after_steps, digest) in looks {
        let screen = screen_of(client, result, &digest).await?;
        step_screens.push(StepScreen { after_steps, screen });
    }
    Ok(step_screens)
}

pub(crate) async fn screen_of(client: &Client, result: &TaskResult, digest: &Digest) -> Result<Screen, Error> {
    let content = client.evidence(&result.task_id, digest.as_str()).await?;
    serde_json::from_slice(&content.bytes)
        .map_err(|error| Error::new(Code::EvidenceUnavailable, format!("a screen cannot be read: {error}")))
}

/// `www.shop.test` and `shop.test` each stand for all of `*.shop.test`.
fn hosts_of_site(host: &str) -> Vec<String> {
    let is_a_name = host.contains('.') && host.ends_with(char::is_alphabetic);
    let site =
        host.split_once('.').map(|(_, parent)| parent).filter(|parent| !is_public_suffix(parent)).unwrap_or(host);
    if is_a_name { vec![site.to_owned(), format!("*.{site}")] } else { vec![host.to_owned()] }
}

/// Whether the names under this one belong to strangers.
fn is_public_suffix(domain: &str) -> bool {
    psl::domain_str(&domain.to_ascii_lowercase()).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_web_app_names_its_site_and_an_address_only_itself() {
        assert_eq!(["shop.test", "www.shop.test"].map(hosts_of_site), [["shop.test", "*.shop.test"]; 2]);
        assert_eq!(["127.0.0.1", "localhost"].map(hosts_of_site), [["127.0.0.1"], ["localhost"]]);
    }

    #[test]
    fn a_site_does_not_stand_for_its_neighbours_under_a_shared_name() {
        assert_eq!(["shop.co.uk", "www.shop.co.uk"].map(hosts_of_site), [["shop.co.uk", "*.shop.co.uk"]; 2]);
        assert_eq!(hosts_of_site("shop.github.io"), ["shop.github.io", "*.shop.github.io"]);
        assert_eq!(hosts_of_site("x.azurestaticapps.net"), ["x.azurestaticapps.net", "*.x.azurestaticapps.net"]);
        assert_eq!(hosts_of_site("app.shop.de"), ["shop.de", "*.shop.de"]);
    }
}
