//! A text that is longer than its pane, parted into the lines that are above the view, in it, and below it.

use tapproof_screen::{Element, Role, Visibility};
use tapproof_types::geometry::Rect;

use super::{LONGEST_TEXT, Walk, when};
use crate::{
    linux::atspi::{Fault, Object, TEXT, of_key},
    tree::Node,
};

impl Walk<'_> {
    /// A text that is directly in the pane scrolls inside its own bounds; any other has bounds that run out of the pane.
    /// A field is left whole, since its value must be.
    pub(super) async fn part_long_texts(
        &self,
        nodes: &mut Vec<Node>,
        pane: Rect,
        is_direct: bool,
    ) -> Result<(), Fault> {
        for mut node in std::mem::take(nodes) {
            let Element { role, bounds, visibility, continues, .. } = node.element;
            let is_cut = is_direct || (bounds.height > pane.height && !bounds.intersect(pane).is_empty());
            let is_text = role == Role::Text && visibility == Visibility::Visible && node.children.is_empty();
            match when(is_text && is_cut && !continues, self.parts(&node.element, pane)).await? {
                Some(parts) if parts.len() > 1 => {
                    nodes.extend(parts.into_iter().map(|part| Node::new(part, Vec::new())))
                }
                _ => {
                    if role != Role::Scroll {
                        Box::pin(self.part_long_texts(&mut node.children, pane, false)).await?;
                    }
                    nodes.push(node);
                }
            }
        }
        Ok(())
    }

    async fn parts(&self, whole: &Element, pane: Rect) -> Result<Vec<Element>, Fault> {
        let (bus, object) = (self.source.bus, &of_key(whole.key.as_deref().unwrap_or_default())?);
        let length = bus.property::<i32>(object, TEXT, "CharacterCount").await?.clamp(0, LONGEST_TEXT);
        let (first, end) = tokio::try_join!(
            self.first_below(object, length, pane.y),
            self.first_below(object, length, pane.bottom())
        )?;
        let mut parts = Vec::new();
        for (range, side) in [((0, first), -1), ((first, end), 0), ((end, length), 1)] {
            let text = when(range.0 < range.1, bus.call::<String>(object, TEXT, "GetText", &range)).await?;
            let part = match side {
                0 => Element { bounds: whole.bounds.intersect(pane), ..whole.clone() },
                _ => {
                    let bounds = Rect { y: pane.y.saturating_add(pane.height.saturating_mul(side)), ..pane };
                    Element { visibility: Visibility::OffScreen, ..Element::new(Role::Text, bounds) }
                }
            };
            match text {
                Some(_) => parts.push(Element { text, continues: !parts.is_empty(), ..part }),
                // No part may be lost, so the text stays whole.
                None if range.0 < range.1 => return Ok(Vec::new()),
                None => {}
            }
        }
        Ok(parts)
    }

    /// The offset of the first character whose middle is at or below `y`. GTK 4.8 never answers `GetOffsetAtPoint`.
    async fn first_below(&self, object: &Object, length: i32, y: i32) -> Result<i32, Fault> {
        let (mut low, mut high) = (0, length);
        while low < high {
            let middle = low.midpoint(high);
            let asked = (middle, u32::from(self.source.is_gtk4));
            let (_, top, _, height): (i32, i32, i32, i32) =
                self.source.bus.call(object, TEXT, "GetCharacterExtents", &asked).await?;
            let centre = top.saturating_add(height / 2).saturating_mul(self.scale).saturating_add(self.origin.y);
            if centre < y { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }
}
