//! One tool: what an assistant reads of it, what it takes, and what it does.

use std::pin::Pin;

use rmcp::model::{self, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{
    arguments::{Arguments, Object, Parameter, Signature},
    call::{Answer, Call},
};

pub(crate) struct Tool {
    pub(crate) signature: Signature,
    pub(crate) about: String,
    /// Whether it may change a device or anything stored.
    acts: bool,
    pub(crate) run: Run,
}

type Run = for<'a> fn(&'a Call<'a>, &'a Arguments) -> Pin<Box<dyn Future<Output = Answer> + Send + 'a>>;

impl Tool {
    pub(crate) fn reading(name: &'static str, about: &str, run: Run) -> Self {
        let signature = Signature { tool: name, parameters: Vec::new(), checks: Vec::new() };
        Self { signature, about: about.to_owned(), acts: false, run }
    }

    pub(crate) fn acting(name: &'static str, about: &str, run: Run) -> Self {
        Self { acts: true, ..Self::reading(name, about, run) }
    }

    /// Adds the fields of `T`, for [`Arguments::read`].
    pub(crate) fn takes<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.signature.parameters.extend(Parameter::all_of::<T>(false));
        self.signature.checks.push(|arguments| arguments.read::<T>().map(drop));
        self
    }

    /// Adds the fields of `T`, for [`Arguments::passed_on`].
    pub(crate) fn passes_on<T: JsonSchema>(mut self) -> Self {
        self.signature.parameters.extend(Parameter::all_of::<T>(true));
        self
    }

    /// Leaves what `add` adds out of the schema.
    pub(crate) fn unlisted(self, add: fn(Self) -> Self) -> Self {
        let listed = self.signature.parameters.len();
        let mut tool = add(self);
        tool.signature.parameters[listed..].iter_mut().for_each(|parameter| parameter.is_listed = false);
        tool
    }

    /// Of the arguments so far, keeps only these.
    pub(crate) fn only(mut self, names: &[&str]) -> Self {
        self.signature.parameters.retain(|parameter| names.contains(&parameter.name.as_str()));
        self
    }

    /// Describes an argument in other words than its field's comment.
    pub(crate) fn describing(mut self, name: &str, description: &str) -> Self {
        let parameter = self.signature.parameters.iter_mut().find(|parameter| parameter.name == name);
        parameter.expect("the tool takes that argument").schema["description"] = description.into();
        self
    }

    pub(crate) fn name(&self) -> &'static str {
        self.signature.tool
    }

    pub(crate) fn listing(&self) -> model::Tool {
        let listed = || self.signature.listed();
        let properties: Object = listed().map(|parameter| (parameter.name.clone(), parameter.schema.clone())).collect();
        let required = Vec::from_iter(listed().filter(|known| known.is_required).map(|known| known.name.as_str()));
        let mut schema =
            Object::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        model::Tool::new(self.name(), self.about.clone(), schema)
            .with_annotations(ToolAnnotations::new().read_only(!self.acts))
    }
}
