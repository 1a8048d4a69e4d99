//! The files that a page is given, and those that it gives. Both lie in the browser's profile, and go with it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::json;
use tapproof_driver::Undelivered;
use tapproof_screen::Download;
use tapproof_types::{
    error::Code,
    ids::{Digest, Hasher},
    saved,
};

use crate::{cdp::Fault, page::Pages};

/// A page reads a file when it likes, so its copy in `folder` stays until the browser is wiped.
pub(super) async fn choose(pages: &Pages, folder: &Path, paths: &[PathBuf]) -> Result<(), Undelivered> {
    let (tab, chooser) = (pages.front()?, pages.state().files.chooser.clone());
    let chooser = chooser.ok_or_else(|| Undelivered::refused(Code::StaleObservation, "no file chooser is open"))?;
    if paths.len() > 1 && !chooser.takes_several {
        return Err(Undelivered::refused(Code::ActionFailed, "the page asks for one file, and several were given"));
    }
    let keep = |path: &PathBuf| {
        fs::create_dir_all(folder)?;
        let copy = tempfile::tempdir_in(folder)?.keep().join(path.file_name().unwrap_or_default());
        fs::hard_link(path, &copy).or_else(|_| fs::copy(path, &copy).map(drop)).map(|()| copy)
    };
    let copies = paths.iter().map(keep).collect::<io::Result<Vec<_>>>();
    let copies =
        copies.map_err(|error| Undelivered::refused(Code::ActionFailed, format!("cannot copy a file: {error}")))?;
    let params = json!({"files": copies, "backendNodeId": chooser.input});
    pages.state.send_modify(|state| state.files.chooser = None);
    let set = pages.answer(&tab.id, pages.cdp.call(&chooser.session, "DOM.setFileInputFiles", params)).await;
    pages.landed(&tab, set.map(drop))
}

/// Closes the chooser with nothing chosen, as a person does who goes on to something else.
pub(super) async fn dismiss_chooser(pages: &Pages) -> Result<(), Fault> {
    let mut chooser = None;
    pages.state.send_modify(|state| chooser = state.files.chooser.take());
    let (Some(chooser), Ok(tab)) = (chooser, pages.front()) else { return Ok(()) };
    let call = |method, params| pages.answer(&tab.id, pages.cdp.call(&chooser.session, method, params));
    let input = call("DOM.resolveNode", json!({"backendNodeId": chooser.input})).await?;
    let cancel = "function () { this.dispatchEvent(new Event('cancel', {bubbles: true})) }";
    call("Runtime.callFunctionOn", json!({"objectId": input["object"]["objectId"], "functionDeclaration": cancel}))
        .await
        .map(drop)
}

/// The downloads that have ended since the last call. Their files are read and removed.
pub(super) async fn take_downloads(pages: &Pages, folder: &Path) -> Vec<Download> {
    let mut ended = Vec::new();
    pages.state.send_if_modified(|state| {
        ended = std::mem::take(&mut state.files.ended);
        false
    });
    let mut downloads = Vec::new();
    for own in ended {
        let path = folder.join(Path::new(&own.id).file_name().unwrap_or_default());
        let read = tokio::task::spawn_blocking(move || (read(&path), fs::remove_file(path)).0).await;
        let (sha256, text) = read.ok().and_then(Result::ok).filter(|_| own.is_whole).unzip();
        downloads.push(Download { name: own.name, bytes: own.bytes, sha256, text: text.flatten() });
    }
    downloads
}

fn read(path: &Path) -> io::Result<(Digest, Option<String>)> {
    if fs::metadata(path)?.len() <= Download::LONGEST_TEXT {
        let bytes = fs::read(path)?;
        return Ok((Digest::of(&bytes), saved::text(&bytes).ok()));
    }
    let mut hasher = Hasher::default();
    io::copy(&mut fs::File::open(path)?, &mut hasher).map(|_| (hasher.finish(), None))
}
