//! Which request a case means when its own line does not say: the one declared above it under the same headings,
//! else the only one in the file. Where several could be meant, none is.

use tapproof_screen::text::{fold_case, quote};

use super::{token::Lexer, vocabulary::Kind};
use crate::case::{PUNCTUATION, Request};

#[derive(Default)]
pub(super) struct Scopes {
    /// The file, then each heading that is open.
    open: Vec<Scope>,
    /// Every request with a path that the file names, and the words around it.
    named: Vec<(Request, String)>,
}

#[derive(Default)]
struct Scope {
    level: usize,
    heading: String,
    /// A host or a method that was declared by itself.
    shared: Request,
    /// Those declared since the last case.
    requests: Vec<Request>,
    has_cases: bool,
}

impl Scopes {
    /// Closes the headings of this level and below.
    pub(super) fn leave(&mut self, level: usize) {
        self.open.retain(|scope| scope.level < level);
    }

    pub(super) fn enter(&mut self, level: usize, heading: &str) {
        self.leave(level);
        self.open.push(Scope { level, heading: heading.to_owned(), ..Scope::default() });
    }

    /// The headings that are open, the innermost first.
    pub(super) fn headings(&self) -> impl Iterator<Item = &str> {
        self.open.iter().rev().map(|scope| scope.heading.as_str())
    }

    pub(super) fn declare(&mut self, request: &Request, words: &str) {
        let Some(scope) = self.open.last_mut() else { return };
        if std::mem::take(&mut scope.has_cases) {
            scope.requests.clear();
            scope.shared.method = None;
        }
        match (&request.path, scope.requests.last_mut()) {
            (Some(_), _) => scope.requests.push(request.clone()),
            (None, Some(last)) if request.host.is_none() => *last = last.or(request),
            (None, _) => scope.shared = request.or(&scope.shared),
        }
        let (last, heading) = (scope.requests.last().cloned(), scope.heading.clone());
        if request.path.is_none() {
            self.named.pop_if(|(named, _)| last.as_ref().is_some_and(|last| last.path == named.path));
        }
        if let Some(last) = last {
            self.mention(&self.complete(last), &format!("{heading} {words}"));
        }
    }

    pub(super) fn mention(&mut self, request: &Request, words: &str) {
        if request.path.is_some() {
            self.named.push((request.clone(), fold_case(&format!("{words} {request}"))));
        }
    }

    /// The request of a case that stands here, as far as it and the declarations above it say.
    pub(super) fn request_of(&mut self, own: &Request) -> Request {
        self.open.iter_mut().for_each(|scope| scope.has_cases = true);
        let declared = self.open.iter().rfind(|scope| !scope.requests.is_empty()).map(|scope| &scope.requests[..]);
        match declared {
            Some([first, others @ ..]) if own.path.is_none() && others.iter().all(|other| other == first) => {
                // A row's own method or host comes before that of a request above its table.
                let nearer = self.open.last().filter(|scope| scope.requests.is_empty()).map(|scope| &scope.shared);
                self.complete(own.or(nearer.unwrap_or(own)).or(first))
            }
            _ => self.complete(own.clone()),
        }
    }

    /// Once the whole file has been read. `called` is the word by which the case named its request, if it did.
    pub(super) fn settle(&self, request: Request, called: Option<&str>) -> Request {
        if request.path.is_some() && called.is_none() {
            return request;
        }
        let called = fold_case(called.unwrap_or_default());
        let meant = || self.named.iter().filter(|(_, words)| words.contains(&called)).map(|(named, _)| named);
        let unplaced = if request.path.is_some() { Request::default() } else { request.clone() };
        match meant().next() {
            _ if meant().any(|named| *named == request) => request,
            Some(first) if meant().all(|named| named == first) => unplaced.or(first),
            _ => unplaced,
        }
    }

    /// A host holds for all that stands under its heading, and a method only where it was declared.
    fn complete(&self, request: Request) -> Request {
        let host = self.open.iter().rev().find_map(|scope| scope.shared.host.clone());
        let own = self.open.iter().rfind(|scope| scope.shared.method.is_some() || !scope.requests.is_empty());
        let is_its = |scope: &&Scope| scope.requests.iter().all(|declared| declared.path == request.path);
        let method = own.filter(is_its).and_then(|scope| scope.shared.method.clone());
        request.or(&Request { method, host, path: None })
    }
}

/// The request that a line with no change in it declares, if it does. A link in a sentence declares nothing.
/// `is_labelled` says that its label or column has made it one.
pub(super) fn declaration(text: &str, is_labelled: bool, lexer: &Lexer) -> Option<Request> {
    use Kind::{Api, Article, Close, Colon, Dash, Filler, Open, Stop};
    let tokens = lexer.tokens(text);
    let mut named =
        tokens.iter().filter(|token| token.kind == Kind::Request).map(|token| Request::parse(token.inner()));
    let agreed = |all: Request, next: Result<Request, _>| {
        next.ok().filter(|next| next.or(&all) == all.or(next)).map(|next| all.or(&next))
    };
    let bare = text.trim_end_matches(PUNCTUATION).trim_matches(['`', '<', '>']);
    // A single word, such as `TBD`, is no host.
    let may_have_host = bare.contains(['/', '.', ':']) || bare == "localhost";
    let whole = Request::parse(bare).ok().filter(|own| is_labelled && (may_have_host || own.host.is_none()));
    let mut request = whole.or_else(|| named.try_fold(Request::default(), agreed))?;
    request.path = request.path.filter(|path| path != "/" || request.method.is_some());
    // "Cart: /api/cart" declares one, and "Design: https://wiki/cart" does not.
    let after_title = tokens.iter().position(|token| token.kind == Colon).filter(|_| request.host.is_none());
    let is_alone = tokens[after_title.unwrap_or(0)..]
        .iter()
        .all(|token| matches!(token.kind, Kind::Request | Article | Close | Colon | Dash | Filler | Open | Stop));
    let is_of_an_api = request.method.is_some() || tokens.iter().any(|token| token.kind == Api);
    let is_meant = is_labelled || (request.path.is_some() && (is_alone || is_of_an_api));
    (is_meant && request != Request::default()).then_some(request)
}

/// Why the method that a declaration starts with cannot be read. It would otherwise pass for a title or a path.
pub(super) fn method_fault(text: &str, is_labelled: bool) -> Option<String> {
    let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_method = |word: &str| Request::nearest_method(word).is_some_and(|own| own.eq_ignore_ascii_case(word));
    let is_in_capitals = |word: &str| word.chars().all(|c| c.is_ascii_uppercase());
    let first = words.next()?;
    let rest = text.strip_prefix(first)?.trim_start_matches(PUNCTUATION);
    if is_labelled && first.starts_with(|c| matches!(c, 'Ａ'..='Ｚ' | 'ａ'..='ｚ')) {
        return Some("it has full-width letters; retype it in ASCII".to_owned());
    }
    if is_method(first) {
        // `GET /post` and `post/delete` are paths, and `GET/POST` is two methods.
        let is_list = is_labelled
            && words.next().is_some_and(|next| is_method(next) && (is_in_capitals(next) || !rest.contains('/')))
            && words.all(is_method);
        return is_list.then(|| "it names several methods; write a case for each".to_owned());
    }
    let meant = Request::nearest_method(first).filter(|_| !["host", "path"].contains(&&*first.to_lowercase()))?;
    let is_before_url = rest.starts_with(char::is_whitespace)
        && Request::parse(rest).is_ok_and(|own| own.method.is_none() && own.path.is_some());
    // In `Posts: /api/posts` and `Posts /api/posts`, the word is a title.
    let is_slip = is_in_capitals(first) || (is_labelled && first.len() == meant.len());
    (is_slip && (is_before_url || (is_labelled && rest.is_empty())))
        .then(|| format!("{} is not a method; did you mean {meant}?", quote(first)))
}
