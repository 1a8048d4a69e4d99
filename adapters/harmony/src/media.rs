//! Adding pictures, videos and sounds to the phone's library.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_driver::{Undelivered, shell::quote};

use crate::phone::{Phone, brief, refused, scratch_path, unconfirmed};

pub(crate) async fn add(phone: &Phone, files: &[PathBuf]) -> Result<(), Undelivered> {
    for (number, file) in files.iter().enumerate() {
        // Some are in the library by now, so the whole must not be sent again.
        let in_part = |failure: Undelivered| Undelivered::Unknown(failure.into_error());
        add_one(phone, file).await.map_err(|failure| if number == 0 { failure } else { in_part(failure) })?;
    }
    Ok(())
}

async fn add_one(phone: &Phone, file: &Path) -> Result<(), Undelivered> {
    let (name, folder) = (file.file_name().unwrap_or_default().to_string_lossy(), scratch_path());
    let sent = format!("{folder}.sent");
    let said = phone.send_file(&["file", "send"], file, &[&sent]).await?;
    if !said.contains("FileTransfer finish") {
        return Err(refused(format!("{name} did not reach the phone: {}", brief(&said))));
    }
    // The library keeps the file's name, and tells its kind by the ending.
    let named = quote(&format!("{folder}/{name}"));
    let add = format!("mkdir {folder} && mv {sent} {named} && mediatool send {named}; rm -rf {folder} {sent}");
    let said = phone.act(&add, Duration::ZERO).await?;
    let failure = || format!("the library did not take {name}: {}", said.brief());
    match said.text().lines().map(str::trim).find(|line| line.starts_with("file://media/")) {
        Some(uri) => phone.undo.note(format!("mediatool delete {}", quote(uri))),
        None if said.text().contains("[FAIL]") => return Err(refused(failure())),
        None => return Err(unconfirmed(failure())),
    }
    Ok(())
}
