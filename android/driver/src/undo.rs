//! Putting back what a plan changed. How to undo each change is written to the device before the change is made, so
//! it outlives this process.

use tapproof_driver::Undelivered;
use tapproof_types::{
    error::Error,
    ids::{AppId, Digest},
};

use crate::shell::{FOLDER, Shell, quote};

/// A command that keeps `undo`, a shell word, for [`tidy`], unless the first value of `what` is already kept.
pub(crate) fn on_tidy(what: &str, undo: &str) -> String {
    let file = file(what);
    format!("{{ [ -s {file} ] || {{ mkdir -p {FOLDER}/undo && print -r -- {undo} >{file}; }}; }}")
}

/// A command that undoes `what` now, if it was changed.
pub(crate) fn now(what: &str) -> String {
    let file = file(what);
    format!("[ -f {file} ] && sh {file}; rm -f {file}")
}

/// A command that changes a numeric setting. One that was not set goes back to `default`, since Android keeps to the
/// last value of some that are deleted.
pub(crate) fn put_setting(table: &str, key: &str, value: u8, default: u8) -> String {
    let put = format!("settings put {table} {key}");
    let earlier = format!("$(settings get {table} {key} | grep -xE '[0-9.]+' || echo {default})");
    format!("{} && {put} {value}", on_tidy(key, &format!("\"{put} {earlier}\"")))
}

/// Stops these apps and undoes every change. Returns what the undoing printed.
pub(crate) async fn tidy(shell: &Shell, launched: &[AppId]) -> Result<String, Error> {
    let stops: String = launched.iter().map(|app| format!("am force-stop {}; ", quote(app.as_str()))).collect();
    let undo = format!("for file in {FOLDER}/undo/*; do [ -f $file ] && sh $file; rm -f $file; done");
    let output = shell.run(&format!("{stops}{undo}; input keyevent KEYCODE_HOME")).await;
    Ok(output.map_err(Undelivered::into_error)?.text())
}

fn file(what: &str) -> String {
    format!("{FOLDER}/undo/{}", Digest::of(what.as_bytes()).short())
}
