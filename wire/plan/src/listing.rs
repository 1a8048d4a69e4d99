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
            let shown = password::hidden(&step.head(), false);
            Line { text: format!("{branch}{shown}{}", details(shown.clone())), path, step }
        };
        self.outline().into_iter().map(line).collect()
    }
}

fn details(step: Step) -> String {
    let options = options(&step.action);
    let mut parts = match step.action {
        Action::Set { values } => vec![json!(values)],
        Action::Script { code, .. } => vec![json!(code)],
        Action::Repeat { each, .. } => Vec::from_iter(each),
        Action::Http(http) => Vec::from_iter(http.body),
        _ => Vec::from_iter(options),
    };
    parts.extend(step.scope.iter().filter(|scope| !scope.vars.is_empty()).map(|scope| json!(scope.vars)));
    parts.iter_mut().for_each(password::hide_in);
    let text: String = parts.iter().map(|part| format!(": {part}")).collect();
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}… ({} more bytes)", &text[..end], text.len() - end),
        None => text,
    }
}

/// What the action's own line leaves out or cuts short. A key that is not known to be in that line is given.
fn options(action: &Action) -> Option<serde_json::Value> {
    let (line, mut keys) = (action.to_string(), json!(action).as_object()?.clone());
    let has_number = matches!(
        action,
        Action::Wait { .. } | Action::Retry { .. } | Action::SetLocation { .. } | Action::Pinch { .. }
    );
    keys.retain(|key, value| match value.as_str() {
        Some(text) => key != "type" && !line.split(' ').any(|word| word == text) && !line.contains(&value.to_string()),
        None => !IN_THE_LINE.contains(&key.as_str()) && !has_number,
    });
    (!keys.is_empty() && !matches!(action, Action::Flow(_) | Action::InstallApp(_) | Action::Assert { .. }))
        .then(|| keys.into())
}

const IN_THE_LINE: [&str; 7] = ["target", "to", "criteria", "when", "path", "enabled", "granted"];
const LONGEST: usize = 1000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_every_option_and_no_password() {
        let (pay, field) = (json!({"id": "pay"}), json!({"id": "password"}));
        let steps = json!([
            {"type": "tap", "target": pay, "times": 3},
            {"type": "launch_app", "app_id": "a.b", "clear_state": true, "env": {"MODE": "live"}},
            {"type": "input_text", "text": "a".repeat(300) + "end"},
            {"type": "input_text", "target": field, "text": "hush"},
            {"type": "press_key", "key": "enter"},
        ]);
        let plan = Plan { steps: serde_json::from_value(steps).unwrap(), ..Plan::default() };
        let lines = Vec::from_iter(plan.listing().into_iter().map(|line| line.text));
        assert_eq!(lines[0], r#"tap {id: "pay"}: {"times":3}"#);
        assert_eq!(lines[1], r#"launch_app a.b: {"clear_state":true,"env":{"MODE":"live"}}"#);
        assert!(lines[2].contains("aend") && !lines[3].contains("hush"), "{lines:?}");
        assert_eq!(lines[4], "press_key enter");
    }
}
