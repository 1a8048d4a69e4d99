//! What a task keeps of the language model that chose its steps. It is there for people, and plays no part in a verdict.

use serde::{Deserialize, Serialize};
use tapproof_types::words;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planning {
    pub model: String,
    pub criteria: CriteriaSource,
    /// One for each reply of the model, in order.
    pub thoughts: Vec<Thought>,
}

words! {
    CriteriaSource {
        Given = "given",
        /// The model proposed them, and a person read and accepted them.
        Reviewed = "reviewed",
        /// The model proposed them, and they were accepted in advance.
        Unreviewed = "unreviewed",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thought {
    /// What the model chose: a step, `done`, `give_up` or `criteria`. Empty for a reply that could not be read.
    pub choice: String,
    pub reason: String,
    /// The step that it became.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// Why it was not followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// The evidence id of the screen that the model was shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observation: Option<String>,
    /// How long the reply took, with any waits for the server.
    pub duration_ms: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Planning {
    /// The thought that led to this step.
    pub fn behind(&self, step: usize) -> Option<&Thought> {
        self.thoughts.iter().find(|thought| thought.step == Some(step))
    }

    pub fn tokens(&self) -> u64 {
        self.thoughts.iter().map(Thought::tokens).fold(0, u64::saturating_add)
    }
}

impl Thought {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}
