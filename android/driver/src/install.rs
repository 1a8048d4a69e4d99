//! Installing and uninstalling apps.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_driver::{Undelivered, output::excerpt};
use tapproof_types::{error::Code, ids::AppId};

use crate::shell::{Output, Shell, quote, refusal};

pub(crate) async fn uninstall(shell: &Shell, app: &AppId, deadline: Duration) -> Result<(), Undelivered> {
    let package = quote(app.as_str());
    let script = format!("pm uninstall {package}; pm path {package}; true");
    let output = shell.feed(&script, tokio::io::empty(), deadline).await?;
    // An app that was not there makes the first command fail too, with words that other failures share.
    let text = output.text();
    let is_answered = text
        .lines()
        .chain(output.stderr.lines())
        .any(|line| line.starts_with("Success") || line.starts_with("Failure") || line.contains("Unknown package"));
    if is_answered && !text.lines().any(|line| line.starts_with("package:")) {
        return Ok(());
    }
    let said = output.complaint().unwrap_or_else(|| "it is still installed, as an app of the system stays".to_owned());
    Err(refusal(&format!("uninstall {app}"), &said))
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
    let session = session.ok_or_else(|| refusal("install the app", &excerpt(&created)))?;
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
    success.ok_or_else(|| refusal("install the app", &output.complaint().unwrap_or_else(|| excerpt(&text))))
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
