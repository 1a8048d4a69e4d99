//! The one walk that turns written values into canonical ones, each by the kind that the vocabulary gives its field.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tapproof_plan::{Answer, DeviceRequest};
use tapproof_screen::text::quote;
use tapproof_types::device::Platform;

use super::{
    Files, Options,
    code::Checker,
    form::Form,
    omnipilot,
    parse::Room,
    regexes::Regexes,
    tree::{Node, Read, same_word, short},
    vars::{self, Scope},
    vocabulary::{AT_POINT, Kind, SELECTOR},
};

/// What lasts for the reading of one plan.
pub(super) struct Reader<'a> {
    pub options: &'a Options,
    pub files: &'a dyn Files,
    pub room: Room,
    pub regexes: Regexes,
    pub checker: &'a Checker,
    /// The names that the steps so far give a value, each with its members where those are known.
    pub known: RefCell<BTreeMap<String, Option<BTreeSet<String>>>>,
    /// The scope of the step being read, once it has been found to have code.
    pub code_scope: RefCell<Option<tapproof_plan::Scope>>,
    /// Its expressions that draw a new value each time.
    pub random_code: RefCell<std::collections::BTreeSet<String>>,
    /// The plan, and the includes that lead from it to the file being read.
    pub documents: RefCell<Vec<Node>>,
}

/// What a value takes from the place where it stands.
#[derive(Clone, Default)]
pub(super) struct Context {
    pub scope: Rc<Scope>,
    pub devices: Rc<BTreeMap<String, DeviceRequest>>,
    pub device: Option<String>,
    pub platform: Option<Platform>,
    pub in_criteria: bool,
    pub in_http: bool,
    pub in_teardown: bool,
    /// It is in a step or a criterion.
    pub may_have_code: bool,
    /// How many steps it is inside.
    pub depth: usize,
    /// How many steps one list may have.
    pub max_steps: usize,
}

/// Between the paths of split APKs, in a build's `path`.
pub(super) const SPLITS_JOINT: &str = ", ";

impl<'a> Reader<'a> {
    pub(super) fn new(options: &'a Options, files: &'a dyn Files, checker: &'a Checker) -> Self {
        Self {
            options,
            files,
            room: Room::new(options.limits),
            regexes: Regexes::default(),
            checker,
            known: RefCell::default(),
            code_scope: RefCell::default(),
            random_code: RefCell::default(),
            documents: RefCell::default(),
        }
    }

    pub(super) fn value(&self, kind: Kind, node: &Node, cx: &Context) -> Read<Value> {
        match (kind, node.pairs()) {
            (Kind::List(item), _) => node.items().iter().map(|node| self.value(*item, node, cx)).collect(),
            (Kind::Record(fields), _) => self.fields(&Form::record("this map", fields, node)?, cx).map(Value::Object),
            (Kind::Selector, _) => self.selector(&omnipilot::untag(node)?, cx),
            (Kind::Target, _) => self.target(&omnipilot::untag(node)?, cx),
            (Kind::Criteria, _) => Ok(json!(self.criteria(node, cx)?)),
            (Kind::Condition, _) => self.condition(node, cx),
            (Kind::Expression, _) => self.bare_expression(node, cx),
            (Kind::Assignments, _) => self.assignments(node, cx),
            (Kind::Items, _) => self.items(node, cx),
            (Kind::Change, _) => self.change(node, cx),
            (Kind::Json, _) => self.json(node, cx),
            (Kind::Build, _) => self.build(node, cx),
            (Kind::Files, _) => self.uploads(node, cx),
            (Kind::Viewport, _) => self.viewport(node, cx),
            (Kind::App, Some(pairs)) => {
                self.scalar(kind, self.choose(&vars::by_platform(pairs)?, "the app", node, cx)?, cx)
            }
            (Kind::Labels, None) => self.value(Kind::List(&Kind::Literal), node, cx),
            (Kind::Labels, Some(pairs)) => pairs
                .iter()
                .map(|pair| Ok(format!("{}={}", pair.key, self.read::<String>(Kind::Literal, &pair.value, cx)?)))
                .collect(),
            (Kind::Permissions, _) => self.permissions(node, cx),
            (Kind::Env | Kind::Extras | Kind::Payload, None) => Err(node.not("a map of names to values")),
            (Kind::Extras, Some(pairs)) => match pairs.iter().find(|pair| pair.value.text().is_none()) {
                Some(pair) => Err(pair.value.not("a text, a number, true or false")),
                None => self.json(node, cx),
            },
            (Kind::Payload, Some(_)) => self.json(node, cx),
            (Kind::Env, Some(pairs)) => pairs
                .iter()
                .map(|pair| match pair.key.is_empty() || pair.key.contains(|c: char| c == '=' || c.is_control()) {
                    true => Err(pair
                        .place
                        .error(format!("`{}` cannot name an environment variable or a header", short(&pair.key)))),
                    false => Ok((pair.key.to_string(), self.scalar(Kind::AnyText, &pair.value, cx)?)),
                })
                .collect(),
            _ => self.scalar(kind, node, cx),
        }
    }

    pub(super) fn read<T: DeserializeOwned>(&self, kind: Kind, node: &Node, cx: &Context) -> Read<T> {
        typed(self.value(kind, node, cx)?, node)
    }

    /// The canonical values of the fields that are still in the form.
    pub(super) fn fields(&self, form: &Form, cx: &Context) -> Read<Map<String, Value>> {
        let given = form.given.iter().filter(|(field, node)| !node.is_null() || matches!(field.kind, Kind::Json));
        given.map(|(field, node)| Ok((field.name.to_owned(), self.value(field.kind, node, cx)?))).collect()
    }

    fn target(&self, node: &Node, cx: &Context) -> Read<Value> {
        let point = match (node.get("point"), node.get("x").or(node.get("y"))) {
            (Some(_), _) => node.clone(),
            (None, Some(_)) => {
                let (within, place): (Vec<_>, Vec<_>) =
                    node.pairs().unwrap_or_default().iter().cloned().partition(|pair| same_word(&pair.key, "within"));
                node.with_pairs(within.into_iter().chain([node.with_pairs(place).under("point")]))
            }
            (None, None) => return self.selector(node, cx),
        };
        self.fields(&Form::record("a point", AT_POINT, &point)?, cx).map(Value::Object)
    }

    fn selector(&self, node: &Node, cx: &Context) -> Read<Value> {
        let form = Form::record("a selector", SELECTOR, node)?;
        // Passing over a key without a value would make the selector match more than was meant.
        if let Some((field, empty)) = form.given.iter().find(|(_, node)| node.is_null()) {
            return Err(empty.not(&format!("a value for `{}`", field.name)));
        }
        if form.given.is_empty() {
            return Err(node
                .error("the selector is empty")
                .hint("give the element's text, or keys such as `id` and `role`"));
        }
        self.fields(&form, cx).map(Value::Object)
    }

    fn permissions(&self, node: &Node, cx: &Context) -> Read<Value> {
        let Some(pairs) = node.pairs() else {
            let names: Vec<String> = self.read(Kind::List(&Kind::Literal), node, cx)?;
            return Ok(names.into_iter().map(|name| (name, true)).collect());
        };
        let is_granted = |node: &Node| {
            let word =
                self.read::<String>(Kind::Word(Answer::WORDS), node, cx).map(|word| word == Answer::Allow.as_str());
            word.or_else(|error| self.read(Kind::Flag, node, cx).map_err(|_| error))
        };
        pairs.iter().map(|pair| Ok((pair.key.to_string(), is_granted(&pair.value)?))).collect()
    }

    fn build(&self, node: &Node, cx: &Context) -> Read<Value> {
        if let Some(pairs) = node.pairs() {
            return self.build(self.choose(&vars::by_platform(pairs)?, "the path", node, cx)?, cx);
        }
        let paths: Vec<String> = self.read(Kind::List(&Kind::Literal), node, cx)?;
        if paths.is_empty() {
            return Err(node.error("there is no path to install from"));
        }
        let spelt = paths.join(SPLITS_JOINT);
        let found = self.files.build(node.place.file(), &paths);
        let mut build = found.map_err(|cause| node.error(format!("cannot install {}: {cause}", quote(&spelt))))?;
        build.path = vars::literal(&spelt);
        Ok(json!(build))
    }
}

/// A canonical value as its type. It fails only if the vocabulary and the types have drifted apart.
pub(super) fn typed<T: DeserializeOwned>(value: impl Into<Value>, node: &Node) -> Read<T> {
    serde_json::from_value(value.into()).map_err(|error| node.error(error.to_string()))
}
