//! What the targets share. Each of them is a file in `bin`.

use tapproof_screen::{
    Screen, Tree,
    act::{Use, aim_at},
    outline::outline,
    selector::Selector,
};
use tapproof_types::error::Error;

/// Does with a parsed tree what `observe` and a `tap` would.
pub fn use_screen(parsed: Result<Screen, Error>) {
    let Ok(screen) = parsed.map(Screen::sanitized) else { return };
    let tree = Tree::new(&screen);
    let names = screen.elements.iter().filter_map(|element| element.name());
    for selector in names.rev().take(2).map(Selector::text) {
        let _ = aim_at(&tree, &selector, Use::Tap).map_err(|miss| miss.explain(&tree, &selector.into()));
    }
    outline(&screen, tree.refs());
}
