//! The regexes of plans. One can take milliseconds to compile and is matched against every screen that a wait reads,
//! so the latest ones are kept compiled.

use std::collections::VecDeque;

use parking_lot::Mutex;
use regex_automata::meta::{BuildError, Config, Regex};

/// A regex from a plan, within a size that cannot stall a node.
#[derive(Clone)]
pub struct Pattern(Regex);

impl Pattern {
    /// The error says why not, in words that do not quote the regex.
    pub fn compile(source: &str) -> Result<Self, String> {
        let kept = || KEPT.lock();
        if let Some(pattern) = kept().get(source) {
            return Ok(pattern);
        }
        let built = Regex::builder().configure(Config::new().nfa_size_limit(Some(LARGEST))).build(source);
        let pattern = Self(built.map_err(|error| format!("the regex cannot be used: {}", reason(&error)))?);
        kept().put(source, pattern.clone(), ALL_PATTERNS_BYTES);
        Ok(pattern)
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Its first group in this text, else its whole match.
    pub fn capture<'t>(&self, text: &'t str) -> Option<&'t str> {
        let mut found = self.0.create_captures();
        self.0.captures(text, &mut found);
        text.get(found.get_group(1).or(found.get_group(0))?.range())
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.memory_usage() + OVERHEAD
    }
}

pub fn regex_fault(source: &str) -> Option<String> {
    Pattern::compile(source).err()
}

fn reason(error: &BuildError) -> String {
    if let Some(limit) = error.size_limit() {
        return format!("compiled, it exceeds the size limit of {limit} bytes");
    }
    let message = error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string);
    // The last line has the reason; those before it draw the pattern.
    message.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// The last one used is at the back.
struct Kept(VecDeque<(String, Pattern)>);

impl Kept {
    fn get(&mut self, source: &str) -> Option<Pattern> {
        let entry = self.0.remove(self.0.iter().rposition(|(own, _)| own == source)?)?;
        let pattern = entry.1.clone();
        self.0.push_back(entry);
        Some(pattern)
    }

    fn put(&mut self, source: &str, pattern: Pattern, room: usize) {
        self.0.push_back((source.to_owned(), pattern));
        let mut used: usize = self.0.iter().map(|(_, pattern)| pattern.bytes()).sum();
        while used > room || self.0.len() > 4 * MOST_PATTERNS {
            used -= self.0.pop_front().map_or(0, |(_, oldest)| oldest.bytes());
        }
    }
}

static KEPT: Mutex<Kept> = Mutex::new(Kept(VecDeque::new()));

/// What one plan's different regexes may come to. That much is kept, so each of them is compiled once.
pub const MOST_PATTERNS: usize = 256;
pub const ALL_PATTERNS_BYTES: usize = 96 << 20;
/// `\w` alone compiles to about 50 KB.
const LARGEST: usize = 4 << 20;
const OVERHEAD: usize = 4 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regex_is_compiled_once() {
        let [first, second] = [(); 2].map(|()| Pattern::compile(r"once (\d+)|never").unwrap());
        assert!(std::ptr::eq(first.0.get_config(), second.0.get_config()));
        assert_eq!(["once 12", "never", "no"].map(|text| second.capture(text)), [Some("12"), Some("never"), None]);
    }

    #[test]
    fn the_regex_that_was_used_longest_ago_makes_room() {
        let (mut kept, pattern) = (Kept(VecDeque::new()), Pattern::compile("a").unwrap());
        let room = 2 * pattern.bytes();
        kept.put("old", pattern.clone(), room);
        kept.put("unused", pattern.clone(), room);
        kept.get("old");
        kept.put("new", pattern, room);
        assert_eq!(["old", "unused", "new"].map(|source| kept.get(source).is_some()), [true, false, true]);
    }
}
