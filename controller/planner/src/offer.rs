//! The secrets that a model may type, and into which fields. Text on a screen can talk a model into anything, so that
//! is decided here and not by the model.

use tapproof_loader::load_selector;
use tapproof_plan::template;
use tapproof_screen::{
    Role, Tree,
    act::{self, Use},
    selector::Selector,
};
use tapproof_types::error::Error;

#[derive(Clone)]
pub struct Offer {
    pub name: String,
    /// The one field that takes it. With none, any password field does.
    field: Option<Selector>,
}

impl Offer {
    /// `NAME` or `NAME=SELECTOR`, as the value of `flag`.
    pub fn parse(flag: &'static str, text: &str) -> Result<Self, Error> {
        let Some((name, field)) = text.split_once('=') else { return Ok(Self::for_passwords(text.to_owned())) };
        Ok(Self { name: name.to_owned(), field: Some(load_selector(flag, field)?) })
    }

    pub(crate) fn for_passwords(name: String) -> Self {
        Self { name, field: None }
    }

    /// Whether it may go where a step with this target would type.
    pub(crate) fn allows(&self, target: &Selector, tree: &Tree<'_>) -> bool {
        let field_of = |selector| act::aim_at(tree, &template::fill(selector, |_| None).ok()?, Use::Type).ok()?.element;
        field_of(target).is_some_and(|field| match &self.field {
            Some(own) => field_of(own) == Some(field),
            None => tree.get(field).role == Role::SecureTextField,
        })
    }

    pub(crate) fn place(&self) -> String {
        self.field.as_ref().map_or("a password field".to_owned(), |field| format!("the field {field}"))
    }
}
