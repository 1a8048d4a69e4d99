//! A task's `events.jsonl`: the node's lines, byte for byte. A line counts once its line end is written.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use tapproof_os::files::fsync;
use tapproof_protocol::event::{Event, read_chains};
use tapproof_types::ids::TaskId;

use super::Store;
use crate::{
    error::{At, StoreError},
    files,
};

impl Store {
    /// Appends lines to a saved task: all of them, durably, or on an error none.
    pub fn append_events(&self, task_id: &TaskId, lines: &[String]) -> Result<(), StoreError> {
        if lines.iter().any(|line| line.contains('\n')) {
            return Err(StoreError::NotOneLine(task_id.clone()));
        }
        if lines.is_empty() {
            return Ok(());
        }
        let _turn = self.turn(task_id);
        if !self.0.marks.lock().changing.contains(task_id) {
            self.note_late_events(task_id)?;
        }
        let path = self.events_path(task_id);
        let mut file = files::open_private(&path)?;
        let start = drop_torn_line(&file).at(&path)?;
        if let Err(error) = file.write_all((lines.join("\n") + "\n").as_bytes()).and_then(|()| fsync(&file)) {
            // The node will send these again, and must not find half of them there.
            return file.set_len(start).and(Err(error)).at(&path);
        }
        if start == 0 { files::sync_parent(&path) } else { Ok(()) }
    }

    /// The whole lines stored so far, without their line ends.
    pub fn event_lines(&self, task_id: &TaskId) -> Result<Vec<String>, StoreError> {
        let path = self.events_path(task_id);
        let mut content = files::found(fs::read(&path)).at(&path)?.unwrap_or_default();
        content.truncate(whole_lines(&content));
        let text = String::from_utf8(content).map_err(|why| StoreError::damaged(&path, why))?;
        Ok(text.split_terminator('\n').map(str::to_owned).collect())
    }

    /// The events stored so far, refused unless each follows from the one before.
    pub fn events(&self, task_id: &TaskId) -> Result<Vec<Event>, StoreError> {
        let lines = self.event_lines(task_id)?;
        read_chains(task_id, lines.iter().map(String::as_str))
            .map_err(|why| StoreError::damaged(&self.events_path(task_id), why))
    }

    /// Records where a finished task's verdict stopped reading, before anything is added past that point.
    fn note_late_events(&self, task_id: &TaskId) -> Result<(), StoreError> {
        let mut record = self.load(task_id)?;
        if !record.status.is_final() || record.events_judged.is_some() {
            return Ok(());
        }
        record.events_judged = Some(self.event_lines(task_id)?.len());
        self.write_record(&record)
    }

    pub(super) fn events_path(&self, task_id: &TaskId) -> PathBuf {
        self.task_dir(task_id).join("events.jsonl")
    }
}

/// Cuts off what a crash left after the last line end, and gives the file's length.
fn drop_torn_line(file: &File) -> io::Result<u64> {
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    file.read_at(&mut last, length.saturating_sub(1))?;
    if last == [b'\n'] {
        return Ok(length);
    }
    let mut content = vec![0; length as usize];
    file.read_exact_at(&mut content, 0)?;
    let whole = whole_lines(&content) as u64;
    file.set_len(whole)?;
    Ok(whole)
}

fn whole_lines(content: &[u8]) -> usize {
    content.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)
}
