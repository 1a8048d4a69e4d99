//! The AI commands: a screenshot, and then a question about it for the caller's model.

use tapproof_plan::{
    Action, Step,
    flow::{ASK_MODEL, FlowAction},
};

use super::{Actions, Command};
use crate::{maestro::args, tree::Read};

impl Command<'_> {
    pub(super) fn ask_model(&mut self, name: &str) -> Read<Actions> {
        let (description, about) = match name {
            "assertWithAI" => ("Assert with AI: ", Some(("holds", args::text(self.args.need("assertion")?)?))),
            "extractTextWithAI" => ("Extract text with AI: ", Some(("text", args::text(self.args.need("query")?)?))),
            _ => ("Assert no defects with AI", None),
        };
        let description = description.to_owned() + about.as_ref().map_or("", |(_, written)| written);
        if !self.flow.reader.options.has_model {
            let why = format!("{name} needs `tapproof maestro test`, with a language model set up");
            return Ok((vec![Action::Flow(FlowAction::Fail { why, is_fatal: false })], description));
        }
        let screenshot = Step { optional: true, ..self.texts.step(Action::Screenshot {}, "") };
        let inquiry = about.map_or("'no_defects'".to_owned(), |(kind, written)| {
            format!("{{{kind}: {}}}", self.texts.expression(&self.texts.read(&written)))
        });
        self.texts.before.push(screenshot);
        self.texts.scope.sends_requests = true;
        let mut actions = vec![Action::Assert { expression: format!("{ASK_MODEL}({inquiry})") }];
        if name == "extractTextWithAI" {
            let variable = self.args.text("outputVariable")?.unwrap_or("aiOutput".to_owned());
            self.flow.reader.known.borrow_mut().insert(variable.clone(), None);
            actions.push(Action::Set { values: [(variable, "${($flow.answer)}".into())].into_iter().collect() });
        }
        Ok((actions, description))
    }
}
