//! Edits JSON as text, so that everything else keeps its order, its digits, its escapes and its spacing.

use serde_json::Value;
use tapproof_plan::traffic::json::{Json, Member};

/// A copy of a document that is written as the edits come, which must be in the order of its text.
pub(crate) struct Splice<'t> {
    source: &'t str,
    /// How much of the source has been copied or passed over.
    done: usize,
    copy: String,
    /// Where the object ends to which a key was last added.
    extended: Option<usize>,
}

impl<'t> Splice<'t> {
    pub(crate) fn new(source: &'t str) -> Self {
        Self { source, done: 0, copy: String::new(), extended: None }
    }

    pub(crate) fn replace(&mut self, value: Json<'t>, json: &str) {
        let start = value.offset_in(self.source);
        self.copy_to(start);
        self.copy.push_str(json);
        self.done = start + value.length();
    }

    /// The comma before it goes too, or for the first that is left, the one after.
    pub(crate) fn remove(&mut self, member: &Member<'t>) {
        let start = member.key.unwrap_or(member.value).offset_in(self.source);
        let end = member.value.offset_in(self.source) + member.value.length();
        if let Some(before) = self.source[self.done..start].trim_ascii_end().strip_suffix(',') {
            self.copy_to(self.done + before.trim_ascii_end().len());
            self.done = end;
            return;
        }
        self.copy_to(start);
        let next = self.source[end..].trim_ascii_start().strip_prefix(',');
        self.done = next.map_or(end, |next| self.source.len() - next.trim_ascii_start().len());
    }

    /// Puts a value at the end of an object that is `length` bytes long, under these keys, one inside the other.
    pub(crate) fn add(&mut self, object: Json<'t>, length: usize, keys: &[&str], json: &str) {
        let closing = object.offset_in(self.source) + length - 1;
        let mut opening = ",";
        if self.extended.replace(closing) != Some(closing) {
            let members = self.source[..closing].trim_ascii_end();
            opening = if members.ends_with('{') { "" } else { "," };
            self.copy_to(members.len());
        }
        for key in keys {
            self.copy.extend([std::mem::replace(&mut opening, "{"), &Value::from(*key).to_string(), ":"]);
        }
        self.copy.push_str(json);
        self.copy.extend(keys.iter().skip(1).map(|_| '}'));
    }

    /// How long the copy would be with no further edit.
    pub(crate) fn length(&self) -> usize {
        self.copy.len() + self.source.len() - self.done
    }

    pub(crate) fn finish(mut self) -> String {
        self.copy.reserve_exact(self.source.len() - self.done);
        self.copy_to(self.source.len());
        self.copy.shrink_to_fit();
        self.copy
    }

    fn copy_to(&mut self, end: usize) {
        self.copy.push_str(&self.source[self.done..end]);
        self.done = end;
    }
}
