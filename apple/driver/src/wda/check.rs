//! What a tree without visibility leaves open, as one search: what in view is hidden, and has anything moved?
//!
//! XCTest's `visible` is a round trip to the app for each element. A search works it out only for the elements that get
//! that far in its predicate, and on a second snapshot, which thereby also shows whether the screen is at rest.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use tapproof_screen::text::fold_case;
use tapproof_types::geometry::Rect;

use super::element::Found;
use crate::tree::{Node, icons};

pub(super) struct Check(Vec<Ask>);

#[derive(Clone, Copy, PartialEq)]
enum Ask {
    /// Its place settles it.
    Known { is_visible: bool },
    /// It is visible unless the search returns it.
    IfHidden,
    /// A step or a criterion may be about it, so the search must return it: one that has gone since proves nothing.
    Always,
}

impl Check {
    /// `named` is as [`named`] gives it.
    pub(super) fn new(nodes: &[Node], named: &[bool]) -> Self {
        let (whole, hosts) = (nodes.first().map(|root| root.frame).unwrap_or_default(), icons::hosts(nodes));
        let mut hides_its_parts: Vec<bool> = Vec::with_capacity(nodes.len());
        let ask = |(index, node): (usize, &Node)| {
            let is_in_view = !node.frame.intersect(whole).is_empty();
            let is_left_out = node.parent.is_some_and(|parent| hides_its_parts[parent]);
            // The parts of a row that is scrolled away claim to be at the top of its list.
            let is_absent_row = node.kind == "Cell" && !is_in_view && !node.frame.is_empty();
            hides_its_parts.push(is_left_out || is_absent_row || matches!(&*node.kind, "Keyboard" | "StatusBar"));
            match () {
                () if is_left_out || !is_in_view => Ask::Known { is_visible: false },
                () if is_bare(node) => Ask::Known { is_visible: true },
                () if named[index] => Ask::Always,
                // It takes its row's visibility.
                () if hosts[index].is_some() => Ask::Known { is_visible: false },
                () => Ask::IfHidden,
            }
        };
        Self(nodes.iter().enumerate().map(ask).collect())
    }

    /// An NSPredicate. It holds only numbers and the names of types, so nothing on the screen can change its meaning.
    pub(super) fn predicate(&self, nodes: &[Node]) -> Option<String> {
        let among = |side: &str, length: fn(Rect) -> i32| {
            let lengths: BTreeSet<i32> = nodes.iter().map(|node| length(node.frame)).collect();
            format!("rect.{side} IN {{{}}}", Vec::from_iter(lengths.iter().map(i32::to_string)).join(","))
        };
        let as_before = [
            among("x", |frame| frame.x),
            among("y", |frame| frame.y),
            among("width", |frame| frame.width),
            among("height", |frame| frame.height),
        ];
        let mut clauses = BTreeSet::from([format!("NOT ({})", as_before.join(" AND "))]);
        for (Node { kind, frame: Rect { x, y, .. }, .. }, ask) in nodes.iter().zip(&self.0) {
            let last = match ask {
                Ask::Known { .. } => continue,
                _ if !kind.chars().all(char::is_alphanumeric) => return None,
                Ask::IfHidden => " AND visible == 0",
                Ask::Always => "",
            };
            clauses.insert(format!("(type == 'XCUIElementType{kind}' AND rect.y == {y} AND rect.x == {x}{last})"));
        }
        (clauses.len() <= MOST_CLAUSES).then(|| Vec::from_iter(clauses).join(" OR "))
    }

    /// Each node's visibility. `None` if the screen has changed since the tree was read, or the reply leaves one open.
    pub(super) fn visibility(&self, nodes: &[Node], reply: &Value) -> Option<Vec<bool>> {
        #[derive(Default)]
        struct Alike {
            in_tree: usize,
            returned: usize,
            hidden: usize,
        }
        let found: Vec<Found> = reply.as_array()?.iter().map(Found::read).collect::<Option<_>>()?;
        let mut alike: HashMap<Likeness<'_>, Alike> = HashMap::new();
        nodes.iter().for_each(|node| alike.entry(likeness(node)).or_default().in_tree += 1);
        for found in &found {
            let alike = alike.get_mut(&likeness(&found.node))?;
            alike.returned += 1;
            alike.hidden += usize::from(!found.node.visible);
        }
        let answer = |(node, ask): (&Node, &Ask)| {
            let alike = alike.get(&likeness(node))?;
            match *ask {
                Ask::Known { is_visible } => Some(is_visible),
                Ask::Always if alike.returned != alike.in_tree => None,
                _ if alike.hidden == 0 => Some(true),
                _ => (alike.hidden == alike.in_tree).then_some(false),
            }
        };
        nodes.iter().zip(&self.0).map(answer).collect()
    }
}

/// For each node, whether it has some of one of these texts, or is an icon in a row that has.
pub(super) fn named(nodes: &[Node], words: &[String]) -> Vec<bool> {
    let words: Vec<String> = words.iter().map(|word| fold_case(word)).filter(|word| !word.is_empty()).collect();
    let has_one = |node: &Node| {
        let texts = [&node.identifier, &node.label, &node.value].into_iter().flatten().map(|text| fold_case(text));
        let mut texts = texts.filter(|text| !text.is_empty());
        texts.any(|text| words.iter().any(|word| text.contains(word) || word.contains(&text)))
    };
    let own: Vec<bool> = nodes.iter().map(has_one).collect();
    let mut holds_one = own.clone();
    for (index, node) in nodes.iter().enumerate().rev() {
        node.parent.inspect(|&parent| holds_one[parent] |= holds_one[index]);
    }
    let beside = icons::hosts(nodes).into_iter().map(|host| host.is_some_and(|host| holds_one[host]));
    beside.zip(nodes).zip(own).map(|((beside, node), own)| own || (beside && !icons::is_chevron(node))).collect()
}

/// A container with nothing of its own. Nobody asks whether it shows, so every way of reading takes it as visible.
pub(super) fn is_bare(node: &Node) -> bool {
    let is_empty = node.name().is_none() && node.value.is_none() && node.traits.is_empty();
    node.parent.is_none() || (is_empty && matches!(&*node.kind, "Other" | "Window"))
}

/// All that tells an element of the tree from another in a search's reply.
type Likeness<'n> = (&'n str, [i32; 4], Option<&'n str>, Option<&'n str>);

pub(super) fn likeness(node: &Node) -> Likeness<'_> {
    let Rect { x, y, width, height } = node.frame;
    (&node.kind, [x, y, width, height], node.name(), node.label.as_deref())
}

/// Each is tried on every element, so with more the whole tree's visibility is the cheaper question.
const MOST_CLAUSES: usize = 300;

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tapproof_screen::Element;

    use super::*;
    use crate::{corpus, tree};

    /// What WebDriverAgent would return of a screen that has not changed.
    fn reply(check: &Check, nodes: &[Node]) -> Value {
        let is_returned =
            |(node, ask): &(&Node, &Ask)| **ask == Ask::Always || (**ask == Ask::IfHidden && !node.visible);
        let describe = |(node, _): (&Node, _)| {
            json!({
                "ELEMENT": "1", "type": format!("XCUIElementType{}", node.kind), "rect": node.frame,
                "label": node.label, "attribute/name": node.name(), "displayed": node.visible,
            })
        };
        nodes.iter().zip(&check.0).filter(is_returned).map(describe).collect()
    }

    fn page(texts: &[(&str, bool)]) -> Vec<Node> {
        let frame = Rect::new(0, 0, 400, 800);
        let text = |&(label, visible): &(&str, bool)| Node {
            parent: Some(0),
            kind: "StaticText".to_owned(),
            label: Some(label.to_owned()),
            frame,
            visible,
            ..Node::default()
        };
        [Node { frame, visible: true, ..Node::default() }].into_iter().chain(texts.iter().map(text)).collect()
    }

    #[test]
    fn a_named_text_that_has_gone_or_has_a_hidden_twin_is_left_open() {
        let nodes = page(&[("Paid", true)]);
        let check = Check::new(&nodes, &named(&nodes, &["paid".to_owned()]));
        assert_eq!(check.visibility(&nodes, &reply(&check, &nodes)), Some(vec![true, true]));
        assert_eq!(check.visibility(&nodes, &json!([])), None);

        let nodes = page(&[("Paid", false), ("Paid", true)]);
        let check = Check::new(&nodes, &[false; 3]);
        assert_eq!(check.visibility(&nodes, &reply(&check, &nodes)), None);
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn asking_about_under_half_of_the_corpus_tells_all_that_asking_about_everything_does() {
        let (mut asked, mut all) = (0, 0);
        for (name, xml) in corpus("wda-source-") {
            let mut nodes = tree::from_file(xml.as_bytes()).unwrap();
            let check = Check::new(&nodes, &named(&nodes, &["General".to_owned()]));
            let answers = check.visibility(&nodes, &reply(&check, &nodes)).expect(&name);
            asked += check.0.iter().filter(|ask| !matches!(ask, Ask::Known { .. })).count();
            all += nodes.len();
            nodes.iter_mut().zip(answers).for_each(|(node, is_visible)| node.visible = is_visible);
            icons::reveal(&mut nodes);
            let content = |elements: Vec<Element>| Vec::from_iter(elements.into_iter().filter(Element::is_content));
            let whole = tree::parse_tree(xml.as_bytes()).unwrap();
            assert_eq!(content(tree::screen(&nodes).elements), content(whole.elements), "{name}");
        }
        assert!(asked * 2 < all, "{asked} of {all}");
    }
}
