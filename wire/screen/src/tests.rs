//! The rules, each on a screen that is drawn in a few lines.

mod acting;
mod finding;
mod masking;
mod near;
mod pixels;
mod values;
mod words;

use tapproof_types::geometry::{Rect, Size};

use crate::{Element, Read, Role, Screen, TextSource, Visibility, selector::Selector};

/// One element a line, indented by depth: `role x,y,width,height`, then `"text"`, `#id`, `=value`, `?hint`, `@label`,
/// `~caption` (with `_` for spaces in those) and flags.
fn screen(drawing: &str) -> Screen {
    let (mut elements, mut open) = (Vec::new(), Vec::<(usize, usize)>::new());
    for line in drawing.lines().filter(|line| !line.trim().is_empty()) {
        let parts: Vec<&str> = line.split('"').collect();
        let mut words = parts.iter().step_by(2).flat_map(|part| part.split_whitespace());
        let role: Role = words.next().unwrap().parse().unwrap();
        let numbers: Vec<i32> = words.next().unwrap().split(',').map(|number| number.parse().unwrap()).collect();
        let mut element = Element::new(role, Rect::new(numbers[0], numbers[1], numbers[2], numbers[3]));
        element.text = parts.get(1).map(|text| text.replace("\\n", "\n"));
        for word in words {
            let rest = Some(word[1..].replace('_', " "));
            match (&word[..1], word) {
                ("#", _) => element.identifier = Some(word[1..].to_owned()),
                ("=", _) => element.value = rest,
                ("?", _) => element.hint = rest,
                ("@", _) => element.label = rest,
                ("~", _) => element.caption = rest,
                (_, "pixels") => element.text_source = TextSource::Pixels,
                (_, "clickable") => element.clickable = true,
                (_, "continues") => element.continues = true,
                (_, "inline") => element.inline = true,
                (_, "disabled") => element.enabled = false,
                (_, "scrolls") => element.scroll = Some(Default::default()),
                (_, "above") => element.window = 1,
                (_, "labels_next") => element.label_for = Some(elements.len() + 1),
                (_, visibility) => element.visibility = visibility.parse::<Visibility>().unwrap(),
            }
        }
        let depth = line.len() - line.trim_start().len();
        open.retain(|&(above, _)| above < depth);
        element.parent = open.last().map(|&(_, index)| index);
        open.push((depth, elements.len()));
        elements.push(element);
    }
    Screen { read: Read::Available, size: Size { width: 400, height: 800 }, elements, ..Screen::default() }.sanitized()
}

fn selector(json: serde_json::Value) -> Selector {
    serde_json::from_value(json).unwrap()
}
