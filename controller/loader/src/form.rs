//! Undoes the short forms: finds which step or criterion a value is, and which written value each field has.
//! It reads no value.

use super::{
    PlanError, omnipilot,
    tree::{Data, Node, Pair, Read, same_word, short},
    vocabulary::{AT_POINT, CRITERIA, FOREIGN_TERMS, Field, Kind, POINT, SELECTOR, STEPS, Term},
};

/// The written values of a record, by field.
pub(super) struct Form {
    pub node: Node,
    /// What to call it in a message.
    pub name: &'static str,
    pub given: Vec<(&'static Field, Node)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Table {
    Steps,
    Criteria,
}

impl Form {
    /// A map of these fields, or the main one alone.
    pub(super) fn record(name: &'static str, fields: &'static [Field], node: &Node) -> Read<Self> {
        let pairs = spell_out(fields, node).ok_or_else(|| node.not("a map"))?;
        Self::bind(name, fields.iter(), node, pairs)
    }

    /// `NAME`, `{NAME: value, ...}` or `{type: NAME, ...}`.
    pub(super) fn term(table: Table, node: &Node) -> Read<Self> {
        let (term, pairs) = table.split(node)?;
        let (term, mut pairs) = omnipilot::term(term, pairs);
        if let Some(gatherer) = term.gatherer().filter(|field| !pairs.iter().any(|pair| is_called(field, &pair.key))) {
            let (own, rest): (Vec<_>, Vec<_>) =
                pairs.into_iter().partition(|pair| term.fields().any(|field| is_called(field, &pair.key)));
            pairs = own;
            if let Some(first) = rest.first() {
                check_gathered(term, gatherer, &rest)?;
                let gathered = Node { place: first.place.clone(), data: Data::Map(rest.into()) };
                pairs.push(gathered.under(gatherer.name));
            }
        }
        Self::bind(term.name, term.fields(), node, pairs)
    }

    fn bind(
        name: &'static str,
        fields: impl Iterator<Item = &'static Field> + Clone,
        node: &Node,
        pairs: Vec<Pair>,
    ) -> Read<Self> {
        let mut form = Self { node: node.clone(), name, given: Vec::new() };
        for pair in pairs {
            let found = fields.clone().find(|field| is_called(field, &pair.key));
            let field = found.ok_or_else(|| unknown_key(name, &pair, fields.clone()))?;
            if form.given.iter().any(|(given, _)| given.name == field.name) {
                return Err(pair.place.error(format!("`{}` is given twice", field.name)));
            }
            form.given.push((field, pair.value));
        }
        match fields.into_iter().find(|field| field.required && form.get(field.name).is_none()) {
            Some(field) => Err(node
                .error(format!("{name} needs `{}`", field.name))
                .hint(format!("{}: {}", field.name, field.about))),
            None => Ok(form),
        }
    }

    /// A field's value. A null is as good as none.
    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        self.given.iter().find(|(field, node)| field.name == name && !node.is_null()).map(|(_, node)| node)
    }

    /// Takes out a field that the caller reads itself.
    pub(super) fn take(&mut self, name: &str) -> Option<Node> {
        let node = self.get(name).cloned();
        self.given.retain(|(field, _)| field.name != name);
        node
    }

    /// An error at a field, or at the whole record if that field was not written.
    pub(super) fn error_at(&self, name: &str, cause: impl Into<String>) -> PlanError {
        self.get(name).unwrap_or(&self.node).error(cause)
    }
}

impl Table {
    pub(super) fn terms(self) -> &'static [Term] {
        match self {
            Self::Steps => STEPS,
            Self::Criteria => CRITERIA,
        }
    }

    pub(super) fn find(self, name: &str) -> Option<&'static Term> {
        self.terms().iter().find(|term| same_word(name, term.name))
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Steps => "step",
            Self::Criteria => "criterion",
        }
    }

    fn split(self, node: &Node) -> Read<(&'static Term, Vec<Pair>)> {
        let named = |node: &Node| {
            let name = node.text().ok_or_else(|| node.not(&format!("a {}", self.noun())))?;
            self.find(name).ok_or_else(|| self.unknown(&node.under(name)))
        };
        let Some(pairs) = node.pairs() else { return Ok((named(node)?, Vec::new())) };
        let mut pairs = pairs.to_vec();
        if let Some(at) = pairs.iter().position(|pair| same_word(&pair.key, "type")) {
            return Ok((named(&pairs.remove(at).value)?, pairs));
        }
        let Some((at, term)) = pairs.iter().enumerate().find_map(|(at, pair)| Some((at, self.find(&pair.key)?))) else {
            let is_field = |key: &str| self.terms().iter().flat_map(Term::fields).any(|field| is_called(field, key));
            let likeliest = pairs.iter().find(|pair| !is_field(&pair.key)).or(pairs.first());
            return Err(likeliest
                .map_or_else(|| node.error(format!("the {} is empty", self.noun())), |pair| self.unknown(pair)));
        };
        let value = pairs.remove(at).value;
        if let Some(second) = pairs.iter().find(|pair| self.find(&pair.key).is_some()) {
            let cause = format!("`{}` and `{}` are in one {}", term.name, second.key, self.noun());
            return Err(second.place.error(cause).hint("make each an item of the list, starting with `- `"));
        }
        let own = spell_out(term.own, &value).ok_or_else(|| match term.own {
            [] => value.error(format!("{} takes no value", term.name)),
            own => {
                value.not(&format!("a map with {}", own.iter().map(|field| field.name).collect::<Vec<_>>().join(", ")))
            }
        })?;
        Ok((term, [own, pairs].concat()))
    }

    fn unknown(self, written: &Pair) -> PlanError {
        let name = &*written.key;
        let error = written.place.error(format!("unknown {} `{}`", self.noun(), short(name)));
        if let Some(term) = Self::Criteria.find(name) {
            return error.hint(format!(
                "it is a criterion: put it in `success_criteria`, or write `expect: {{{}: ...}}`",
                term.name
            ));
        }
        match FOREIGN_TERMS.iter().find(|(foreign, ours)| same_word(name, foreign) && self.find(ours).is_some()) {
            Some((_, ours)) => error.hint(format!("did you mean `{ours}`?")),
            None => error.suggest(name, self.terms().iter().map(|term| term.name)),
        }
    }
}

/// The pairs that a value stands for, if it has a shape that these fields can take.
fn spell_out(fields: &[Field], node: &Node) -> Option<Vec<Pair>> {
    match (&node.data, fields.iter().find(|field| field.main)) {
        (Data::Null, _) => Some(Vec::new()),
        (Data::Map(_), Some(main)) if matches!(main.kind, Kind::Assignments) => Some(vec![node.under(main.name)]),
        (Data::Map(pairs), _) => Some(pairs.to_vec()),
        (_, Some(main)) => Some(vec![node.under(main.name)]),
        // Coordinates: `[x, y]` and `[latitude, longitude]`.
        (Data::List(items), None) if items.len() == 2 && fields.len() == 2 => {
            Some(items.iter().zip(fields).map(|(item, field)| item.under(field.name)).collect())
        }
        _ => None,
    }
}

/// Refuses a key that is neither the term's nor a selector's here, where the hint can draw on both.
fn check_gathered(term: &Term, gatherer: &Field, pairs: &[Pair]) -> Read<()> {
    if matches!(gatherer.kind, Kind::Criteria | Kind::Condition) || pairs.iter().any(omnipilot::is_tag) {
        return Ok(());
    }
    let known = term.fields().chain(SELECTOR).chain(AT_POINT).chain(POINT);
    match pairs.iter().find(|pair| !known.clone().any(|field| is_called(field, &pair.key))) {
        Some(pair) => Err(unknown_key(term.name, pair, term.fields().chain(SELECTOR))),
        None => Ok(()),
    }
}

fn is_called(field: &Field, key: &str) -> bool {
    same_word(key, field.name) || field.aliases.iter().any(|alias| same_word(key, alias))
}

fn unknown_key(owner: &str, pair: &Pair, known: impl Iterator<Item = &'static Field>) -> PlanError {
    let error = pair.place.error(format!("unknown key `{}` in {owner}", short(&pair.key)));
    if owner == "assert" && Table::Criteria.find(&pair.key).is_some() {
        return error.hint("`assert` takes an expression; a criterion goes under `expect`");
    }
    error.suggest(&pair.key, known.map(|field| field.name))
}
