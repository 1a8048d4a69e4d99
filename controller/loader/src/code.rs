//! A plan's JavaScript as it is read: its syntax and its names are checked, and the plan's variables that it uses are noted.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
};

use serde_json::Value;
use tapproof_plan::{
    Scope,
    script::{Code, Sandbox, ScriptFault, lexer},
    template::{self, Piece},
};
use tapproof_screen::text::{nearest, quote};

use super::{
    PlanError,
    tree::{Node, Read, short},
    walk::{Context, Reader},
};

/// It remembers its answers, since a plan is read again for each row of its `data`.
pub(super) struct Checker {
    sandbox: RefCell<Sandbox>,
    sound: RefCell<BTreeSet<String>>,
    words: RefCell<HashMap<String, bool>>,
}

impl Default for Checker {
    fn default() -> Self {
        Self { sandbox: Sandbox::new("", false).into(), sound: RefCell::default(), words: RefCell::default() }
    }
}

impl Checker {
    fn check(&self, code: &Code) -> Result<(), ScriptFault> {
        let key = format!("{code:?}");
        if !self.sound.borrow().contains(&key) {
            self.sandbox.borrow_mut().check(code)?;
            self.sound.borrow_mut().insert(key);
        }
        Ok(())
    }

    fn knows(&self, word: &str) -> bool {
        *self.words.borrow_mut().entry(word.to_owned()).or_insert_with(|| self.sandbox.borrow_mut().knows(word))
    }
}

impl Reader<'_> {
    /// The value of a field that is an expression, with or without `${}` around it.
    pub(super) fn bare_expression(&self, node: &Node, cx: &Context) -> Read<Value> {
        let text = node.text().ok_or_else(|| node.not("an expression, such as `count > 0`"))?.trim();
        let code = match template::pieces(text).as_deref() {
            Ok([Piece::Name(code)]) => code,
            _ => text,
        };
        self.expression(code, node, cx).map_err(|error| match code.contains("${") {
            true => error.hint("this is JavaScript, in which a name stands by itself: `count > 0`"),
            false => error,
        })?;
        Ok(code.into())
    }

    pub(super) fn expression(&self, code: &str, node: &Node, cx: &Context) -> Read<()> {
        self.allow_code(node, cx)?;
        let checked = self.checker.check(&Code::Expression(code.to_owned()));
        checked.map_err(|fault| node.error(format!("{} is not an expression: {}", quote(code), fault.message)))?;
        for reference in lexer::references(code) {
            if !self.use_variable(&reference, node, cx)?
                && !reference.may_be_local
                && !self.checker.knows(reference.name)
            {
                return Err(self.no_value(reference.name, node, cx));
            }
        }
        Ok(())
    }

    /// `file` is its name, if it has a file of its own.
    pub(super) fn script(&self, code: &str, file: Option<&str>, node: &Node, cx: &Context) -> Read<()> {
        self.allow_code(node, cx)?;
        self.checker.check(&Code::Script(code.to_owned())).map_err(|ScriptFault { message, line, .. }| {
            let line = line.unwrap_or(1);
            node.error(
                file.map_or(format!("in line {line} of the script: {message}"), |file| {
                    format!("{file}:{line}: {message}")
                }),
            )
        })?;
        lexer::references(code).iter().try_for_each(|reference| self.use_variable(reference, node, cx).map(drop))
    }

    /// Notes that the step being read has code, even if all of it is its own logic.
    pub(super) fn allow_code(&self, node: &Node, cx: &Context) -> Read<()> {
        if !cx.may_have_code || self.options.refuses_code {
            return Err(node.error("an expression cannot stand here").hint("`$${` is a literal `${`"));
        }
        self.code_scope
            .borrow_mut()
            .get_or_insert_with(|| Scope { at: Some(node.place.file_and_line()), ..Scope::default() });
        Ok(())
    }

    /// What the code that has been read since the last call takes from its place, if there was any.
    pub(super) fn take_scope(&self) -> Option<Box<Scope>> {
        self.random_code.take();
        self.code_scope.take().map(Box::new)
    }

    /// A step works out each different expression once. So one that draws a new value each time is numbered where it
    /// stands again in the same step.
    pub(super) fn told_apart(&self, code: &str) -> String {
        let draws = |own: &lexer::Reference<'_>| matches!(own.name, "unique" | "fake") || own.chain == "Math.random";
        let mut seen = self.random_code.borrow_mut();
        if !lexer::references(code).iter().any(draws) || seen.insert(code.to_owned()) {
            return code.to_owned();
        }
        let numbered = format!("{code} /* {} */", seen.len() + 1);
        seen.insert(numbered.clone());
        numbered
    }

    /// The error for a name that nothing gives a value.
    pub(super) fn no_value(&self, name: &str, node: &Node, cx: &Context) -> PlanError {
        if matches!(name, "secret" | "totp") {
            return node
                .error("code cannot use a secret")
                .hint("write `${secret.NAME}` by itself, where it is sent or typed");
        }
        let known = self.known.borrow();
        let error = node.error(format!("`${{{}}}` has no value", short(name)));
        error.hint(match nearest(name, cx.scope.names().into_iter().chain(known.keys().map(String::as_str))) {
            Some(meant) => format!("did you mean `${{{meant}}}`?"),
            None => {
                "set it in `vars`, with --var, or by an earlier `capture` or `set`; `$${` is a literal `${`".to_owned()
            }
        })
    }

    /// Whether the name is a variable. One of the plan's own is handed to the code as a value.
    fn use_variable(&self, reference: &lexer::Reference<'_>, node: &Node, cx: &Context) -> Read<bool> {
        let name = reference.name;
        let Some(values) = cx.scope.get(name) else {
            let known = self.known.borrow();
            let Some(members) = known.get(name) else { return Ok(false) };
            let member = reference.chain.split('.').nth(1).map(str::trim).filter(|_| !reference.may_be_local);
            return match members.as_ref().zip(member).filter(|(members, member)| !members.contains(*member)) {
                Some((members, member)) => Err(node
                    .error(format!("`{name}` has no `{}`", short(member)))
                    .suggest(member, members.iter().map(String::as_str))),
                None => Ok(true),
            };
        };
        let value = self.choose(values, &format!("`{name}`"), node, cx)?;
        if template::names(value).iter().any(|inner| template::secret_in(inner).is_some()) {
            return if reference.may_be_local { Ok(false) } else { Err(self.no_value("secret", node, cx)) };
        }
        self.room.take(value.len(), &node.place)?;
        self.code_scope
            .borrow_mut()
            .iter_mut()
            .for_each(|scope| drop(scope.vars.insert(name.to_owned(), value.clone())));
        Ok(true)
    }
}
