//! XCTest calls the icons and the chevron of a row invisible although they are drawn, since the row takes their hit
//! test. It says the same of one that the app has hidden.

use super::Node;

/// For each node that is an icon, the row or button that it is part of.
pub(crate) fn hosts(nodes: &[Node]) -> Vec<Option<usize>> {
    let mut nearest: Vec<Option<usize>> = Vec::with_capacity(nodes.len());
    let host = |(index, node): (usize, &Node)| {
        let above = node.parent.and_then(|parent| nearest[parent]);
        nearest.push(matches!(&*node.kind, "Cell" | "Button").then_some(index).or(above));
        let is_icon = node.kind == "Image" || is_chevron(node);
        above.filter(|&host| is_icon && nodes[host].frame.contains(node.frame.centre()))
    };
    nodes.iter().enumerate().map(host).collect()
}

/// Gives each invisible icon its host's visibility. Returns those of them that the app may have hidden.
pub(crate) fn reveal(nodes: &mut [Node]) -> Vec<usize> {
    let mut uncertain = Vec::new();
    for (index, host) in hosts(nodes).into_iter().enumerate() {
        if !nodes[index].visible && host.is_some_and(|host| nodes[host].visible) {
            nodes[index].visible = true;
            uncertain.extend((!is_chevron(&nodes[index])).then_some(index));
        }
    }
    uncertain
}

/// The system's own, which is in the tree only while it is drawn.
pub(crate) fn is_chevron(node: &Node) -> bool {
    node.kind == "Button" && node.name() == Some("chevron")
}
