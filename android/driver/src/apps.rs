//! Installing, starting and stopping apps, their links and their permissions, through `am` and `cmd package`.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_driver::Undelivered;
use tapproof_model::{
    error::{Code, Error},
    ids::AppId,
    plan::Launch,
    text,
};

use crate::{
    shell::{Output, Shell, brief, quote, refusal},
    system, tree,
};

pub(crate) async fn launch(shell: &Shell, api: u32, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
    if !options.env.is_empty() || (options.locale.is_some() && api < LOCALE_API) {
        return Err(Undelivered::unsupported("Android cannot set an app's env, nor its locale before Android 13"));
    }
    let extras = options.args.iter().map(|argument| {
        let bad = || Error::new(Code::InvalidRequest, format!("{} is not NAME=VALUE", text::quote(argument)));
        let (name, value) =
            argument.split_once('=').ok_or_else(|| bad().hint("on Android, args are the intent's extras"))?;
        Ok(format!(" --es {} {}", quote(name), quote(value)))
    });
    let extras: String = extras.collect::<Result<_, _>>().map_err(Undelivered::NotSent)?;
    let activity = entry_activity(shell, app).await.map_err(Undelivered::NotSent)?;
    let package = quote(app.as_str());
    let mut steps = Vec::new();
    if options.clear_state {
        steps.push(format!("pm clear {package}"));
    } else if !options.resume {
        steps.push(format!("am force-stop {package}"));
    }
    if let Some(locale) = &options.locale {
        let set = format!("cmd locale set-app-locales {package}");
        steps.extend([
            system::on_tidy(&format!("locale {app}"), &quote(&set)),
            format!("{set} --locales {}", quote(locale)),
        ]);
    }
    // The flags are a launcher's: a new task, or the app's existing one as it was left.
    steps.push(format!("am start -W {LAUNCHER} -f 0x10200000 -n {}{extras}", quote(&activity)));
    shell.run(&steps.join(" && ")).await?.accepted(&format!("launch {app}")).map(drop)
}

/// `resolve-activity` would name the system's chooser for an app with two icons, as debug builds with LeakCanary are.
async fn entry_activity(shell: &Shell, app: &AppId) -> Result<String, Error> {
    let package = quote(app.as_str());
    let query = |intent: &str| format!("cmd package query-activities --brief {intent} -p {package}");
    let script = format!("{} | grep / || {} | grep / || pm path {package}", query(LAUNCHER), query(TV_LAUNCHER));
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

pub(crate) async fn open_url(shell: &Shell, url: &str) -> Result<(), Undelivered> {
    let script = format!("am start -W -a android.intent.action.VIEW -d {}", quote(url));
    shell.run(&script).await?.accepted("open the link").map(drop)
}

/// The app whose activity lies under the permission prompt, and so is the one that asked.
pub(crate) async fn behind_prompt(shell: &Shell) -> Result<Option<AppId>, Error> {
    let history = shell.query("dumpsys activity activities | grep -E 'Hist +#'").await?.text();
    let mut packages = history.split_whitespace().filter_map(|word| Some(word.split_once('/')?.0));
    Ok(packages.find(|package| !tree::grants_permissions(package)).and_then(|package| package.parse().ok()))
}

/// Streams one APK, or every APK in a folder, into one install session. Nothing is stored on the device first.
pub(crate) async fn install(shell: &Shell, path: &Path, deadline: Duration) -> Result<(), Undelivered> {
    let unreadable =
        |error: io::Error| Undelivered::refused(Code::InvalidRequest, format!("cannot read the build: {error}"));
    let mut apks = Vec::new();
    for file in apk_files(path).map_err(unreadable)? {
        let file = tokio::fs::File::open(file).await.map_err(unreadable)?;
        apks.push((file.metadata().await.map_err(unreadable)?.len(), file));
    }
    if apks.is_empty() || apks.iter().any(|(size, _)| *size == 0) {
        return Err(unreadable(io::Error::other("it has no APK, or an empty one")));
    }
    let total: u64 = apks.iter().map(|(size, _)| size).sum();
    // Replace what is there, and allow test-only builds and older debuggable ones.
    let created = succeeded(shell.run(&format!("cmd package install-create -r -t -d -S {total}")).await?)?;
    let session = created.split(['[', ']']).find_map(|part| part.parse::<u32>().ok());
    let session = session.ok_or_else(|| refusal("install the app", &brief(&created)))?;
    for (index, (size, file)) in apks.into_iter().enumerate() {
        let script = format!("cmd package install-write -S {size} {session} {index}.apk -");
        if let Err(refused) = succeeded(shell.feed(&script, file, deadline).await?) {
            let _ = shell.run(&format!("cmd package install-abandon {session}")).await;
            return Err(refused);
        }
    }
    succeeded(shell.feed(&format!("cmd package install-commit {session}"), tokio::io::empty(), deadline).await?)
        .map(drop)
}

/// Only the word `Success` says so.
fn succeeded(output: Output) -> Result<String, Undelivered> {
    let text = output.text();
    let success = text.lines().find(|line| line.starts_with("Success")).map(str::to_owned);
    success.ok_or_else(|| refusal("install the app", &output.complaint().unwrap_or_else(|| brief(&text))))
}

fn apk_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() || entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("apk")) {
            files.extend(apk_files(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

/// A common name stands for several of Android's, of which an app declares those that it needs on this version.
pub(crate) async fn set_permission(
    shell: &Shell,
    app: &AppId,
    permission: &str,
    granted: bool,
) -> Result<(), Undelivered> {
    let names: Vec<String> = match PERMISSIONS.iter().find(|(common, _)| *common == permission) {
        Some((_, names)) => names.iter().map(|name| format!("android.permission.{name}")).collect(),
        None if permission.contains('.') => vec![permission.to_owned()],
        None => vec![format!("android.permission.{}", permission.to_uppercase())],
    };
    let (verb, package) = (if granted { "grant" } else { "revoke" }, quote(app.as_str()));
    let changes: String = names.iter().map(|name| format!("pm {verb} {package} {}; ", quote(name))).collect();
    // Newer versions say nothing about a permission that the app does not declare, so the state is read back.
    let output = shell.run(&format!("{changes}dumpsys package {package} | grep granted=; true")).await?;
    let text = output.text();
    let states: Vec<bool> = text
        .lines()
        .filter_map(|line| line.trim().split_once(": granted="))
        .filter(|(name, _)| names.iter().any(|wanted| wanted == name))
        .map(|(_, state)| state.starts_with("true"))
        .collect();
    let complaint = output.complaint();
    // Before Android 10 a permission that is not granted is not listed.
    if states.contains(&true) == granted && (!states.is_empty() || complaint.is_none()) {
        return Ok(());
    }
    let said = complaint.unwrap_or_else(|| "the app does not declare it as a runtime permission".to_owned());
    Err(refusal(&format!("{verb} {permission} for {app}"), &said))
}

pub(crate) const LOCALE_API: u32 = 33;
const LAUNCHER: &str = "-a android.intent.action.MAIN -c android.intent.category.LAUNCHER";
const TV_LAUNCHER: &str = "-a android.intent.action.MAIN -c android.intent.category.LEANBACK_LAUNCHER";
const PERMISSIONS: [(&str, &[&str]); 10] = [
    ("microphone", &["RECORD_AUDIO"]),
    ("location", &["ACCESS_COARSE_LOCATION", "ACCESS_FINE_LOCATION"]),
    ("notifications", &["POST_NOTIFICATIONS"]),
    ("contacts", &["READ_CONTACTS", "WRITE_CONTACTS"]),
    ("calendar", &["READ_CALENDAR", "WRITE_CALENDAR"]),
    ("photos", &["READ_MEDIA_IMAGES", "READ_MEDIA_VIDEO", "READ_EXTERNAL_STORAGE"]),
    ("bluetooth", &["BLUETOOTH_CONNECT", "BLUETOOTH_SCAN"]),
    ("motion", &["ACTIVITY_RECOGNITION"]),
    ("phone", &["CALL_PHONE", "READ_PHONE_STATE"]),
    ("sms", &["READ_SMS", "RECEIVE_SMS", "SEND_SMS"]),
];
