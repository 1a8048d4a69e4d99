//! A plan as it is shown to whoever must approve it: every step, with whatever decides what that step will do.

use serde_json::json;

use crate::{Action, Plan, Step, StepPath, password};

pub struct Line<'p> {
    pub path: StepPath,
    pub step: &'p Step,
    pub text: String,
}

impl Plan {
    pub fn listing<'p>(&'p self) -> Vec<Line<'p>> {
        let line = |(path, step): (StepPath, &'p Step)| {
            let is_else = |parent: &Step| parent.action.blocks()[1].iter().any(|own| std::ptr::eq::<Step>(own, step));
            let branch = if self.step_at(&path.parent(), &[]).is_some_and(is_else) { "else: " } else { "" };
            Line { text: format!("{branch}{step}{}", details(step)), path, step }
        };
        self.outline().into_iter().map(line).collect()
    }
}

fn details(step: &Step) -> String {
    let mut parts = match password::hidden(&step.head(), false).action {
        Action::Set { values } => vec![json!(values)],
        Action::Script { code, .. } => vec![json!(code)],
        Action::Repeat { each, .. } => Vec::from_iter(each),
        Action::Http(http) => Vec::from_iter(http.body),
        _ => Vec::new(),
    };
    parts.extend(step.scope.iter().filter(|scope| !scope.vars.is_empty()).map(|scope| json!(scope.vars)));
    parts.iter_mut().for_each(password::hide_in);
    let text: String = parts.iter().map(|part| format!(": {part}")).collect();
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}… ({} more bytes)", &text[..end], text.len() - end),
        None => text,
    }
}

const LONGEST: usize = 1000;
