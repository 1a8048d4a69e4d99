//! What an audit is told of a flow's text, because it no longer shows in the plan.

use super::{
    FlowReader,
    args::{Args, field},
};
use crate::{
    audit::Kind,
    tree::{Node, Place, same_word, short},
};

impl FlowReader<'_> {
    pub(super) fn remark_on(&self, args: &Args) {
        if self.reader.options.remarks.is_none() {
            return;
        }
        for pair in args.ignored() {
            let message = format!("{} passes over `{}`", args.name, short(&pair.key));
            let fix = match args.name {
                "inputText" => "delete it, and put a tapOn of the field before the command",
                "swipe" => "use `start` and `end`, or `direction` with or without `from`",
                _ => "delete it, or correct its spelling",
            };
            self.remark(&pair.place, Kind::IgnoredKey, message, fix);
        }
        let asserted = args.get("condition").filter(|_| args.name == "assertTrue");
        // `true: true` is a switch that somebody left on.
        let decides = args.get("when").or(args.get("while")).and_then(|condition| field(condition, "true"));
        for node in asserted.into_iter().chain(decides.filter(|node| node.text() != Some("true"))) {
            if let Some(text) = node.text().filter(|text| is_always_true(text)) {
                let message = format!("`{}` is a text, and any text is true", short(text));
                self.remark(
                    &node.place,
                    Kind::ConstantCondition,
                    message,
                    "put the whole comparison inside one ${...}",
                );
            }
        }
    }

    pub(super) fn remark_on_header(&self, header: &Node) {
        let is_no_hook =
            |key: &str| key.to_lowercase().starts_with("onflow") && !["onFlowStart", "onFlowComplete"].contains(&key);
        for pair in header.pairs().unwrap_or_default().iter().filter(|pair| is_no_hook(&pair.key)) {
            let message = format!("`{}` is no hook, so its commands never run", short(&pair.key));
            self.remark(&pair.place, Kind::IgnoredKey, message, "use onFlowStart or onFlowComplete");
        }
        for pair in header.pairs().unwrap_or_default().iter().filter(|pair| !is_no_hook(&pair.key)) {
            if let Some(meant) = HEADER_KEYS.iter().find(|key| **key != &*pair.key && same_word(&pair.key, key)) {
                let message = format!("the header's `{}` is passed over", short(&pair.key));
                self.remark(&pair.place, Kind::IgnoredKey, message, &format!("write it as `{meant}`"));
            }
        }
    }

    fn remark(&self, place: &Place, kind: Kind, message: String, fix: &str) {
        self.reader.options.remarks.iter().for_each(|all| all.add(&place.file_and_line(), kind, &message, fix));
    }
}

/// Whether something outside its `${...}` makes it a text that is not false.
fn is_always_true(written: &str) -> bool {
    let text = written.trim();
    let is_one_expression = text.starts_with("${") && text.ends_with('}') && text.matches("${").count() == 1;
    !is_one_expression && !["", "false", "undefined", "null", "0"].contains(&text.to_lowercase().as_str())
}

const HEADER_KEYS: [&str; 8] = ["appId", "url", "name", "tags", "env", "properties", "onFlowStart", "onFlowComplete"];
