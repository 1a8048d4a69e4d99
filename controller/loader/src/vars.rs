//! Variables, and the values that differ by platform.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde_json::Value;
use tapproof_plan::{
    Action, Step,
    secret::url,
    template::{self, Piece},
};
use tapproof_types::device::Platform;

use super::{
    FaultKind, scalar,
    tree::{Data, Node, Pair, Read, same_word, short},
    vocabulary::Kind,
    walk::{Context, Reader},
};

/// Templates by name. Names are left in one only if it was passed to an include.
#[derive(Default)]
pub(super) struct Scope {
    own: BTreeMap<String, ByPlatform<String>>,
    /// Asked for what `own` lacks.
    next: Option<Rc<Scope>>,
    /// Asked last: an included file's own `vars`.
    defaults: Option<Rc<Scope>>,
}

/// Under `None` is the value for every other platform.
pub(super) type ByPlatform<T> = BTreeMap<Option<Platform>, T>;

impl Scope {
    /// The caller's values, over those of a row of the plan's `data`, over its `vars`.
    pub(super) fn of_plan(
        given: &BTreeMap<String, String>,
        row: &[(String, String)],
        written: Option<&Node>,
    ) -> Read<Rc<Self>> {
        // People capitalise a spreadsheet's headings, and not a plan's names.
        let in_lower_case = row.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
        let values = in_lower_case.chain(row.iter().cloned()).chain(given.clone());
        let own = values.map(|(name, value)| (name, [(None, literal(&value))].into())).collect();
        Ok(Rc::new(Self { own, next: Some(Self::written(written)?), defaults: None }))
    }

    /// A file's `vars`, whose values stay text.
    fn written(vars: Option<&Node>) -> Read<Rc<Self>> {
        let mut scope = Self::default();
        for (name, platform, node) in declarations(vars)? {
            let text = node.text().ok_or_else(|| node.not("text"))?;
            if text.contains("${secret.") || text.contains("${totp.") {
                let error = node.error("`vars` cannot hold a secret, since a variable's value stays text");
                return Err(error.hint("write the secret where it is typed, or in the `vars` of an `include` step"));
            }
            scope.own.entry(name).or_default().insert(platform, literal(text));
        }
        Ok(Rc::new(scope))
    }

    pub(super) fn get(&self, name: &str) -> Option<&ByPlatform<String>> {
        self.own.get(name).or_else(|| self.behind().find_map(|scope| scope.get(name)))
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.own.keys().map(String::as_str).chain(self.behind().flat_map(Self::names)).collect()
    }

    fn behind(&self) -> impl Iterator<Item = &Self> {
        [&self.next, &self.defaults].into_iter().flatten().map(|scope| &**scope)
    }
}

impl Reader<'_> {
    /// What an included file sees: the values passed to it, then those of its includer, then its own defaults.
    /// A passed expression is worked out once, by a step that is added to `steps`.
    pub(super) fn scope_of_include(
        &self,
        passed: Option<&Node>,
        defaults: Option<&Node>,
        cx: &Context,
        steps: &mut Vec<Step>,
    ) -> Read<Rc<Scope>> {
        let mut own = BTreeMap::<_, ByPlatform<_>>::new();
        for (name, platform, node) in declarations(passed)? {
            if platform.is_none() || cx.platform.is_none() || platform == cx.platform {
                let cx = Context { platform: platform.or(cx.platform), ..cx.clone() };
                let mut value = self.substitute(Kind::Typed, node, &cx)?;
                if let Some(scope) = self.take_scope() {
                    // That step could not keep a secret.
                    self.substitute(Kind::AnyText, node, &cx)?;
                    self.take_scope();
                    let is_free = |own: &String| cx.scope.get(own).is_none() && !self.known.borrow().contains_key(own);
                    let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
                    let free = names.find(is_free).unwrap_or_default();
                    self.declare(&free, None, node, &cx)?;
                    let written = std::mem::replace(&mut value, template::join(&[Piece::Name(&free)]));
                    let values = [(free, written.into())].into_iter().collect();
                    steps.push(Step { scope: Some(scope), ..Action::Set { values }.into() });
                }
                own.entry(name).or_default().insert(platform, value);
            }
        }
        let defaults = Scope::written(defaults)?;
        for name in
            defaults.own.keys().filter(|&name| self.known.borrow().contains_key(name) && cx.scope.get(name).is_none())
        {
            own.entry(name.clone()).or_insert_with(|| [(None, template::join(&[Piece::Name(name)]))].into());
        }
        Ok(Rc::new(Scope { own, next: Some(cx.scope.clone()), defaults: Some(defaults) }))
    }

    pub(super) fn scalar(&self, kind: Kind, node: &Node, cx: &Context) -> Read<Value> {
        let template = self.substitute(kind, node, cx)?;
        let pieces = pieces(&template, node)?;
        if matches!(kind, Kind::Regex) {
            self.regexes.note(&pieces, node)?;
        }
        scalar::read(kind, &pieces, node, cx.platform)
    }

    /// The node's text as a template whose only names are those that the node fills in.
    fn substitute(&self, kind: Kind, node: &Node, cx: &Context) -> Read<String> {
        let text = node.text().ok_or_else(|| node.not(&scalar::wanted(kind)))?;
        // Each is text, or else a name.
        let mut parts = Vec::<Result<String, String>>::new();
        for piece in pieces(text, node)? {
            let value = match piece {
                Piece::Text(text) => {
                    parts.push(Ok(text.to_owned()));
                    continue;
                }
                Piece::Name(name) => match cx.scope.get(name) {
                    Some(values) => self.choose(values, &format!("`${{{name}}}`"), node, cx)?,
                    None => {
                        parts.push(Err(self.late(name, text, kind, node, cx)?));
                        continue;
                    }
                },
            };
            self.room.take(value.len(), &node.place)?;
            for piece in pieces(value, node)? {
                parts.push(match piece {
                    Piece::Text(text) if matches!(kind, Kind::Regex) => Ok(regex::escape(text)),
                    Piece::Text(text) => Ok(text.to_owned()),
                    Piece::Name(name) => Err(self.late(name, value, kind, node, cx)?),
                });
            }
        }
        let pieces = parts.iter().map(|part| part.as_deref().map_or_else(|name| Piece::Name(name), Piece::Text));
        Ok(template::join(&pieces.collect::<Vec<_>>()))
    }

    /// Checks that the task will have a value for this name or expression, and may use it where `template` has it.
    fn late(&self, name: &str, template: &str, kind: Kind, node: &Node, cx: &Context) -> Read<String> {
        let refuse = |why: &str| Err(node.error(format!("`${{{}}}` {why}", short(name))));
        let typed = matches!(kind, Kind::Typed);
        let judged = cx.in_criteria && !matches!(kind, Kind::App | Kind::UrlPattern | Kind::PagePattern);
        match name.split_once('.') {
            Some(("secret" | "totp", rest))
                if rest.is_empty() || !rest.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') =>
            {
                refuse("does not name a secret, whose name is letters, digits and `_`; code cannot use one")
            }
            Some(("secret", _)) if !typed && !judged && !cx.in_http && !url::is_only_password(template, name) => {
                refuse("is allowed only in typed text and in criteria, in an `http` step, or as the password in a URL")
            }
            Some(("totp", _)) if !typed => refuse("is allowed only in typed text"),
            Some(("secret" | "totp", _)) => Ok(name.to_owned()),
            _ if self.known.borrow().contains_key(name) => Ok(name.to_owned()),
            _ if !template::is_name(name) => self.expression(name, node, cx).map(|()| self.told_apart(name)),
            // `total-1` could be a name too.
            _ if name.contains('-') && self.expression(name, node, cx).is_ok() => Ok(format!("({name})")),
            _ => Err(self.no_value(name, node, cx)),
        }
    }

    /// The value for the platform in hand. `what` names it in an error.
    pub(super) fn choose<'v, T>(
        &self,
        values: &'v ByPlatform<T>,
        what: &str,
        node: &Node,
        cx: &Context,
    ) -> Read<&'v T> {
        let named: Vec<Platform> = values.keys().flatten().copied().collect();
        let platform = if named.is_empty() { None } else { Some(self.platform(&named, node, cx)?) };
        values.get(&platform).or(values.get(&None)).ok_or_else(|| {
            let platform = platform.map_or("any platform", Platform::as_str);
            node.error(format!("{what} has no value for {platform}"))
                .hint(format!("add one under `{platform}` or `default`"))
        })
    }

    /// The platform in hand, for something that tells the `named` ones apart.
    pub(super) fn platform(&self, named: &[Platform], node: &Node, cx: &Context) -> Read<Platform> {
        cx.platform.ok_or_else(|| match &cx.device {
            Some(device) => node.error(format!("this differs by platform, and device `{device}` names none")),
            None if !cx.devices.is_empty() => {
                node.error("this differs by platform, and is not on one of the `devices`")
            }
            None => {
                let mut all: BTreeSet<Platform> = named.iter().copied().collect();
                self.documents.borrow().iter().for_each(|document| platforms_named(document, &mut all));
                let list = all.iter().map(|platform| platform.as_str()).collect::<Vec<_>>().join(", ");
                let error = node.error(format!("the plan differs by platform ({list}), and none is chosen"));
                error
                    .hint("pass --platform, or set `platform`")
                    .of_kind(FaultKind::NeedsPlatform(all.into_iter().collect()))
            }
        })
    }
}

/// `{android: ..., default: ...}`
pub(super) fn by_platform(pairs: &[Pair]) -> Read<ByPlatform<&Node>> {
    let mut values = ByPlatform::new();
    for Pair { key, place, value } in pairs {
        let platform = scalar::platform(key);
        if platform.is_none() && !same_word(key, "default") {
            let error = place.error(format!("unknown platform `{}`", short(key)));
            return Err(error.suggest(key, Platform::WORDS.iter().copied().chain(["default"])));
        }
        if values.insert(platform, value).is_some() {
            return Err(place.error(format!("`{key}` is given twice")));
        }
    }
    Ok(values)
}

/// Each value under `vars`, with its name and platform: `name: v`, `name: {android: v}` or `android: {name: v}`.
fn declarations(vars: Option<&Node>) -> Read<Vec<(String, Option<Platform>, &Node)>> {
    let Some(vars) = vars else { return Ok(Vec::new()) };
    let name = |pair: &Pair| match template::is_name(&pair.key) {
        true => Ok(pair.key.to_string()),
        false => {
            Err(pair.place.error(format!("expected {}, found `{}`", scalar::wanted(Kind::Name), short(&pair.key))))
        }
    };
    let mut found = Vec::new();
    for pair in vars.pairs().ok_or_else(|| vars.not("a map of names to values"))? {
        match (pair.value.pairs(), scalar::platform(&pair.key)) {
            (None, _) => found.push((name(pair)?, None, &pair.value)),
            (Some(inner), platform) if platform.is_some() || same_word(&pair.key, "default") => {
                for pair in inner {
                    found.push((name(pair)?, platform, &pair.value));
                }
            }
            (Some(inner), _) => {
                for (platform, value) in by_platform(inner)? {
                    found.push((name(pair)?, platform, value));
                }
            }
        }
    }
    Ok(found)
}

/// Gathers the platforms that a document names as keys or under `only`.
fn platforms_named(node: &Node, named: &mut BTreeSet<Platform>) {
    if let Data::List(items) = &node.data {
        items.iter().for_each(|item| platforms_named(item, named));
    }
    for pair in node.pairs().unwrap_or_default() {
        named.extend(scalar::platform(&pair.key));
        if same_word(&pair.key, "only") {
            named.extend(pair.value.items().iter().filter_map(|item| scalar::platform(item.text()?)));
        }
        platforms_named(&pair.value, named);
    }
}

/// The template that stands for exactly this text.
pub(super) fn literal(text: &str) -> String {
    template::join(&[Piece::Text(text)])
}

fn pieces<'t>(template: &'t str, node: &Node) -> Read<Vec<Piece<'t>>> {
    template::pieces(template).map_err(|error| node.error(error.to_string()))
}
