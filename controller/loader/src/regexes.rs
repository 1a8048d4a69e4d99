//! The regexes of one plan. They are compiled after it has been read, so that one with too many costs nothing to refuse.

use std::cell::RefCell;

use tapproof_plan::template::{self, Piece};
use tapproof_screen::selector::{MOST_PATTERNS, Pattern};

use super::tree::{Node, Read};

#[derive(Default)]
pub(super) struct Regexes(RefCell<Vec<Written>>);

struct Written {
    template: String,
    /// With a letter in place of each value that comes later.
    sample: String,
    node: Node,
}

impl Regexes {
    pub(super) fn note(&self, pieces: &[Piece<'_>], node: &Node) -> Read<()> {
        let (template, sample, mut all) = (template::join(pieces), super::scalar::sample(pieces), self.0.borrow_mut());
        if sample.len() > LONGEST {
            return Err(node.error(format!("the regex is longer than {LONGEST} bytes")));
        }
        if all.iter().any(|known| known.template == template) {
            return Ok(());
        }
        if all.len() == MOST_PATTERNS {
            let error = node.error(format!("the plan has more than {MOST_PATTERNS} different regexes"));
            return Err(error.hint("`text` and `contains` need none"));
        }
        all.push(Written { template, sample, node: node.clone() });
        Ok(())
    }

    /// `room` is how many bytes they may take once they are compiled.
    pub(super) fn check(&self, room: usize) -> Read<()> {
        let mut used = 0;
        for Written { sample, node, .. } in self.0.borrow().iter() {
            used += Pattern::compile(sample).map_err(|fault| node.error(fault))?.bytes();
            if used > room {
                let error = node.error(format!("compiled, the plan's regexes take more than {room} bytes"));
                return Err(error.hint(r"[A-Za-z0-9_] is far smaller than \w, which has the letters of every script"));
            }
        }
        Ok(())
    }
}

const LONGEST: usize = 1024;
