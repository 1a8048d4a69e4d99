//! Starting and stopping apps, and opening their links, through `am` and `cmd package`.

use std::time::Duration;

use tapproof_driver::Undelivered;
use tapproof_plan::{Extra, Launch};
use tapproof_screen::{
    doubt::{Doubt, DoubtKind},
    text,
};
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};
use tokio::time::{Instant, sleep_until};

use crate::{
    device::Device,
    observer::Notes,
    permissions::{self, Grants},
    shell::{Shell, quote, unconfirmed},
    tree,
    undo::on_tidy,
};

/// `grants` are set once the app's data has been cleared, which takes its permissions too.
pub(crate) async fn launch(
    device: &Device,
    app: &AppId,
    options: &Launch,
    grants: &Grants,
    notes: &mut Notes,
) -> Result<(), Undelivered> {
    if !options.env.is_empty() || (options.locale.is_some() && device.profile.api < LOCALE_API) {
        return Err(Undelivered::unsupported("Android cannot set an app's env, nor its locale before Android 13"));
    }
    let extras = extras(options).map_err(Undelivered::NotSent)?;
    let activity = entry_activity(device, app).await.map_err(Undelivered::NotSent)?;
    let safe_from = if options.clear_state { clear(device, app).await? } else { Instant::now() };
    if !grants.is_empty() {
        permissions::apply(device, app, grants, notes).await?;
    }
    sleep_until(safe_from).await;
    let (package, mut steps) = (quote(app.as_str()), Vec::new());
    if !options.clear_state && !options.resume {
        steps.push(format!("am force-stop {package}"));
    }
    if let Some(locale) = &options.locale {
        let set = format!("cmd locale set-app-locales {package} --locales");
        let earlier =
            format!("$(cmd locale get-app-locales {package} | sed -n 's/.* are \\[\\([A-Za-z0-9,-]*\\)\\]$/\\1/p')");
        let undo = on_tidy(&format!("locale {app}"), &format!("{}\" '{earlier}'\"", quote(&set)));
        steps.extend([undo, format!("{set} {}", quote(locale))]);
    }
    // The flags are a launcher's: a new task, or the app's existing one as it was left.
    steps.push(format!("am start -W {LAUNCHER} -f 0x10200000 -n {}{extras}", quote(&activity)));
    let started = device.shell.run(&steps.join(" && ")).await?.accepted(&format!("launch {app}"))?.text();
    if started.contains("Status: timeout") {
        let has_process =
            device.shell.query(&format!("pidof {package}")).await.map_err(Undelivered::Unknown)?.status == 0;
        return has_process
            .then_some(())
            .ok_or_else(|| unconfirmed(format!("Android gave up waiting for {app} to start")));
    }
    Ok(())
}

/// Returns when the app may start. From Android 14 the processes of a task that was showing are killed a second after
/// it is removed, and a new one that is still starting is taken for one of them.
async fn clear(device: &Device, app: &AppId) -> Result<Instant, Undelivered> {
    let mut script = format!("pm clear --user {} {}", device.user, quote(app.as_str()));
    if device.profile.api >= 34 {
        script = format!("{ACTIVITIES} | grep -F {}; {script}", quote(&format!(" {app}/")));
    }
    let had_task = device.shell.run(&script).await?.accepted(&format!("clear {app}"))?.text().contains("Hist");
    Ok(Instant::now() + if had_task { LATE_KILL } else { Duration::ZERO })
}

fn extras(options: &Launch) -> Result<String, Error> {
    let mut words = String::new();
    for argument in &options.args {
        let bad = || Error::new(Code::InvalidRequest, format!("{} is not NAME=VALUE", text::quote(argument)));
        let (name, value) =
            argument.split_once('=').ok_or_else(|| bad().hint("on Android, args are the intent's extras"))?;
        words += &format!(" --es {} {}", quote(name), quote(value));
    }
    for (name, extra) in &options.extras {
        let (flag, value) = match extra {
            Extra::Bool(value) => ("ez", value.to_string()),
            Extra::Integer(value) => (if i32::try_from(*value).is_ok() { "ei" } else { "el" }, value.to_string()),
            Extra::Float(value) => ("ef", value.to_string()),
            Extra::Text(value) => ("es", value.clone()),
        };
        words += &format!(" --{flag} {} {}", quote(name), quote(&value));
    }
    Ok(words)
}

/// `resolve-activity` would name the system's chooser for an app with two icons, as debug builds with LeakCanary are.
async fn entry_activity(Device { shell, user, .. }: &Device, app: &AppId) -> Result<String, Error> {
    let package = quote(app.as_str());
    let query = |intent: &str| format!("cmd package query-activities --brief --user {user} {intent} -p {package}");
    let script =
        format!("{} | grep / || {} | grep / || pm path --user {user} {package}", query(LAUNCHER), query(TV_LAUNCHER));
    let output = shell.query(&script).await?;
    let (listed, own) = (output.text(), format!("{app}/"));
    let activities = listed.lines().map(str::trim).filter(|line| line.starts_with(&own));
    let activity = activities.min_by_key(|activity| activity.contains("leakcanary")).map(str::to_owned);
    activity.ok_or_else(|| match listed.contains("package:") {
        true => Error::new(Code::AppNotFound, format!("{app} has no launcher activity")).hint("reach it with open_url"),
        false => Error::new(Code::AppNotFound, format!("{app} is not installed"))
            .hint("add an install_app step; `adb shell pm list packages` lists what is there"),
    })
}

pub(crate) async fn terminate(shell: &Shell, app: &AppId) -> Result<(), Undelivered> {
    shell.run(&format!("am force-stop {}", quote(app.as_str()))).await?.accepted(&format!("stop {app}")).map(drop)
}

/// `am kill` ends only a process that has gone to the background, by when its state is saved.
pub(crate) async fn kill(device: &Device, app: &AppId) -> Result<(), Undelivered> {
    if on_top(&device.shell).await.map_err(Undelivered::NotSent)?.as_ref() == Some(app) {
        device.shell.run("input keyevent KEYCODE_HOME").await?.accepted("go to the home screen")?;
    }
    let package = quote(app.as_str());
    let is_dead = format!("am kill --user {} {package} && ! pidof {package}", device.user);
    device.shell.confirm(&is_dead, &format!("{app} is still running, as an app with a foreground service stays")).await
}

/// A link in a page or a mail reaches only an activity that is browsable.
pub(crate) async fn open_url(shell: &Shell, url: &str, notes: &mut Notes) -> Result<(), Undelivered> {
    let view = |category: &str| format!("am start -W -a android.intent.action.VIEW{category} -d {}", quote(url));
    let output = shell.run(&view(" -c android.intent.category.BROWSABLE")).await?;
    if !output.complaint().is_some_and(|said| said.contains("unable to resolve Intent")) {
        return output.accepted("open the link").map(drop);
    }
    shell.run(&view("")).await?.accepted("open the link")?;
    let message = "a link was opened by an activity that is not browsable, so a person's tap on it would do nothing";
    let doubt = Doubt::new(DoubtKind::Interference, message).hint("add the category BROWSABLE to its intent filter");
    if !notes.doubts.contains(&doubt) {
        notes.doubts.push(doubt);
    }
    Ok(())
}

/// The app whose activity is on top, or lies under the permission prompt and so is the one that asked.
pub(crate) async fn on_top(shell: &Shell) -> Result<Option<AppId>, Error> {
    let history = shell.query(ACTIVITIES).await?.text();
    let mut packages = history.split_whitespace().filter_map(|word| Some(word.split_once('/')?.0));
    Ok(packages.find(|package| !tree::grants_permissions(package)).and_then(|package| package.parse().ok()))
}

const ACTIVITIES: &str = "dumpsys activity activities | grep -E 'Hist +#'";
const LATE_KILL: Duration = Duration::from_millis(1200);
pub(crate) const LOCALE_API: u32 = 33;
const LAUNCHER: &str = "-a android.intent.action.MAIN -c android.intent.category.LAUNCHER";
const TV_LAUNCHER: &str = "-a android.intent.action.MAIN -c android.intent.category.LEANBACK_LAUNCHER";
