//! What the targets share. Each of them is a file in `bin`.

use tapproof_model::{
    act::{Use, aim_at},
    error::Error,
    outline::outline,
    protocol::Observation,
    screen::{Screen, Tree},
    selector::Selector,
};

/// Does with a parsed tree what `observe` and a `tap` would.
pub fn use_screen(parsed: Result<Screen, Error>) {
    let Ok(screen) = parsed.map(Screen::sanitized) else { return };
    let tree = Tree::new(&screen);
    let names = screen.elements.iter().filter_map(|element| element.name());
    for selector in names.rev().take(2).map(Selector::text) {
        let _ = aim_at(&tree, &selector, Use::Tap).map_err(|miss| miss.explain(&tree, &selector.into()));
    }
    outline(&Observation { refs: tree.refs().to_vec(), screen, screenshot: None });
}
