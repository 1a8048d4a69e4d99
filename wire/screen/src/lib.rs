//! One read of a device's screen, in the same shape on every platform.
//!
//! Drivers fill it in; the rules for acting and judging know nothing else about a device. It carries no time,
//! so two reads of an unchanged screen have the same digest and are stored once.

pub mod act;
pub mod cover;
pub mod dom;
pub mod doubt;
mod download;
pub mod lines;
pub mod list;
pub mod mask;
pub mod outline;
pub mod query;
mod refs;
pub mod selector;
#[cfg(test)]
mod tests;
pub mod text;
mod tree;
mod work;

use serde::{Deserialize, Serialize};
use tapproof_types::{
    defaults::{is_default, is_true, yes},
    device::Platform,
    geometry::{Point, Rect, Size},
    ids::AppId,
    words,
};

pub use self::{
    download::Download,
    tree::{Tree, short_id},
    work::{ErrorSource, FailedRequest, Request, RequestFailure, ScriptError, Work, WorkKind, is_write},
};
use crate::doubt::{Doubt, DoubtKind};

/// Past this many elements a driver cuts a screen short, and says so.
pub const MAX_ELEMENTS: usize = 20_000;
/// The limit for a read that a criterion needs of a whole long list, and the most that a judge reads.
pub const MAX_LIST_ELEMENTS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Screen {
    pub read: Read,
    /// Why the read is not `available`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_note: Option<String>,
    /// Policy does not allow the app in front, so only its name is given. The node sets this, never a driver.
    #[serde(skip_serializing_if = "is_default")]
    pub withheld: bool,
    /// Part of the tree is missing: too many elements, or a frame or window that could not be read.
    #[serde(rename = "hierarchy_truncated", skip_serializing_if = "is_default")]
    pub truncated: bool,
    /// Rows of a long list that lie out of view were left out. All that is in view was read.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
    /// How screens of the first format say that a server's error page is shown. [`Screen::sanitized`] makes it a doubt.
    #[serde(skip_serializing)]
    pub error_page: bool,
    /// The app in front. A keyboard or a permission prompt over it does not change that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<Foreground>,
    /// A page's whole address, which may hold tokens and so never leaves the node.
    #[serde(skip)]
    pub address: Option<String>,
    /// As much of that as the plan's criteria ask about. The node sets this, never a driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The clipboard's text, for a plan that asks about it. The node sets this, never a driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clipboard: Option<String>,
    /// As it is now turned.
    #[serde(rename = "screen")]
    pub size: Size,
    /// Parents before children, lower windows first. What is hidden (not laid out at all) is left out.
    pub elements: Vec<Element>,
    /// A page's second tree, which is read only for a flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dom: Option<dom::Dom>,
    /// Where the on-screen keyboard is, if it is up. Its keys are not elements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyboard: Option<Rect>,
    /// The system is asking the person for a permission on the app's behalf.
    #[serde(skip_serializing_if = "is_default")]
    pub permission_prompt: bool,
    /// The app has asked for a file to be chosen.
    #[serde(skip_serializing_if = "is_default")]
    pub file_chooser: bool,
    /// The driver knows that nothing is under way: no request, timer, animation, socket or change.
    #[serde(skip_serializing_if = "is_default")]
    pub idle: bool,
    /// The driver knows that nothing is moving. Otherwise an element is still only once two reads agree.
    #[serde(skip_serializing_if = "is_default")]
    pub settled: bool,
    /// Work that the task's actions started and that is still going.
    #[serde(deserialize_with = "work::stored_work", skip_serializing_if = "is_default")]
    pub pending: Vec<Work>,
    /// Writes that failed since the previous read. Where the driver can, this read is from before the app was told.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_writes: Vec<FailedRequest>,
    /// Reads that failed since then, other than of pictures and fonts. They bear on no verdict, and may explain one.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_reads: Vec<FailedRequest>,
    /// Errors that scripts threw since the previous read.
    #[serde(skip_serializing_if = "is_default")]
    pub errors: Vec<ScriptError>,
    /// Short-lived text announced since the previous read.
    #[serde(skip_serializing_if = "is_default")]
    pub toasts: Vec<String>,
    /// Downloads that ended since the previous read.
    #[serde(skip_serializing_if = "is_default")]
    pub downloads: Vec<Download>,
    /// Apps that crashed or hung since the previous read.
    #[serde(skip_serializing_if = "is_default")]
    pub crashes: Vec<Crash>,
    /// What this read cannot tell, and that could overturn a verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub doubts: Vec<Doubt>,
    /// Notes on this read that cannot change a verdict. Each becomes a limitation of the result.
    #[serde(skip_serializing_if = "is_default")]
    pub limitations: Vec<String>,
    /// What read its pixels, where they were read: `tesseract` or `omniparser`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parser: Option<String>,
    /// Criteria whose answer masking changed. The node sets this, never a driver.
    #[serde(skip_serializing_if = "is_default")]
    pub obscured: Vec<String>,
}

words! {
    #[derive(Default)]
    Read {
        Available = "available",
        /// The device answered, and shows nothing.
        Empty = "empty",
        #[default]
        Unavailable = "unavailable",
        Timeout = "timeout",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Foreground {
    /// For the web, the origin.
    pub app_id: AppId,
    /// An activity, an ability, or a page's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
}

impl Foreground {
    /// What a plan launches to come back here: the app, or for the web the page.
    pub fn launch_id(&self, platform: Option<Platform>) -> AppId {
        let path = self.activity.as_ref().filter(|_| platform == Some(Platform::Web));
        path.and_then(|path| format!("{}{path}", self.app_id).parse().ok()).unwrap_or_else(|| self.app_id.clone())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub app_id: AppId,
    /// It stopped responding rather than died.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hang: bool,
    /// The first line says what happened; a stack may follow.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Element {
    /// The parent's place in `elements`, always before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<usize>,
    pub role: Role,
    /// What it shows, inline markup joined. Never a hint or a field's content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its text carries on from the element before. They are one text, parted where its visibility changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continues: bool,
    /// It is inline markup in one sentence with the text before it, as the second of two links in a row is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inline: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub text_source: TextSource,
    /// Its accessible name, where that is not simply its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// A model's words for an icon that it found in pixels. A step may aim by them; no criterion sees them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caption: Option<String>,
    /// Its pixels were just the same before the last input, though this text was not read from them then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drawn_before: bool,
    /// A field's content (empty when it shows only its hint; `None` when it cannot be read), a picker's choice,
    /// a slider's position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Another way in which `select` may name that value: an option's own `value`, a slider's percentage. It is not
    /// drawn and not masked, so it never leaves the node.
    #[serde(default, skip_serializing)]
    pub value_alias: Option<String>,
    /// What a drop-down offers, where that is known while it is closed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identifier: Option<String>,
    pub bounds: Rect,
    #[serde(default, skip_serializing_if = "is_default")]
    pub visibility: Visibility,
    /// It lies out of sight where no scrolling brings it in, as in a closed drawer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreachable: bool,
    /// A point at which a touch reaches it, where its centre does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub touch: Option<Point>,
    /// It can be seen, but something invisible takes every touch meant for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shielded: bool,
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub enabled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clickable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub focused: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub selected: bool,
    /// It says that it is loading, as `aria-busy` does. A progress element with no value says so without this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: bool,
    /// `None` for what cannot be checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<bool>,
    /// Set on whatever scrolls, the page itself included. Its bounds are then the part that shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scroll: Option<Scroll>,
    /// The place in `elements` of the control that this is the label of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_for: Option<usize>,
    /// Its window, counted from the lowest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: u16,
    /// The driver's own handle, where it has one that stays the same from read to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The node replaced some of its content with a marker.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

words! {
    Role {
        Application = "application",
        Window = "window",
        Group = "group",
        Text = "text",
        Heading = "heading",
        Image = "image",
        Button = "button",
        Link = "link",
        TextField = "text_field",
        SecureTextField = "secure_text_field",
        SearchField = "search_field",
        /// A field of several lines.
        TextView = "text_view",
        Checkbox = "checkbox",
        Radio = "radio",
        Switch = "switch",
        Slider = "slider",
        /// A drop-down or spinner.
        Picker = "picker",
        PickerWheel = "picker_wheel",
        SegmentedControl = "segmented_control",
        /// A row or list item.
        Cell = "cell",
        List = "list",
        Table = "table",
        Collection = "collection",
        Scroll = "scroll",
        NavigationBar = "navigation_bar",
        Tab = "tab",
        TabBar = "tab_bar",
        TabGroup = "tab_group",
        Toolbar = "toolbar",
        Menu = "menu",
        MenuItem = "menu_item",
        Progress = "progress",
        Activity = "activity",
        /// A dialog.
        Alert = "alert",
        Sheet = "sheet",
        WebView = "web_view",
    }
}

words! {
    #[derive(Default)]
    TextSource {
        #[default]
        Tree = "tree",
        /// Copied from the label, because the toolkit gives nothing else (Flutter, iOS).
        Label = "label",
        Pixels = "pixels",
    }
}

words! {
    #[derive(Default)]
    Visibility {
        #[default]
        Visible = "visible",
        /// Not drawn, so absent to a person. A control may still take touches, as a restyled checkbox does.
        Transparent = "transparent",
        Covered = "covered",
        /// Scrolled or moved out of sight.
        OffScreen = "off_screen",
    }
}

/// Whether there is more content on each side; `None` where the platform cannot tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scroll {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub right: Option<bool>,
    /// How far the content has been scrolled from its start, where the platform says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<Point>,
    /// Rows that are out of view may be missing from the tree.
    #[serde(skip_serializing_if = "is_default")]
    pub recycled: bool,
    /// It has been scrolled from end to end and drew nothing new, so every row is in the tree.
    #[serde(skip_serializing_if = "is_default")]
    pub complete: bool,
}

impl Screen {
    /// A read that gave no tree.
    pub fn unread(read: Read, why: impl Into<String>) -> Self {
        Self { read, read_note: Some(why.into()), ..Self::default() }
    }

    /// Takes over what an earlier read reported once, for a caller that keeps only this one.
    pub fn inherit_news(&mut self, earlier: &Self) {
        self.toasts.splice(..0, earlier.toasts.clone());
        self.crashes.splice(..0, earlier.crashes.clone());
        self.failed_writes.splice(..0, earlier.failed_writes.clone());
        self.failed_reads.splice(..0, earlier.failed_reads.clone());
        self.errors.splice(..0, earlier.errors.clone());
        self.downloads.splice(..0, earlier.downloads.clone());
    }

    /// Whether nothing but an input can change it, so that waiting for it is of no use.
    pub fn is_asleep(&self) -> bool {
        self.idle && self.dom.as_ref().is_some_and(|dom| dom.is_asleep)
    }

    /// Whether it reports something that no later read will.
    pub fn has_news(&self) -> bool {
        let Self { toasts, crashes, failed_writes, failed_reads, errors, downloads, .. } = self;
        toasts.len() + crashes.len() + failed_writes.len() + failed_reads.len() + errors.len() + downloads.len() > 0
    }

    /// Says that part of the tree is missing. `why` names the limit: "it has over 20000 elements".
    pub fn cut_short(&mut self, why: impl std::fmt::Display) {
        let doubt = Doubt::new(DoubtKind::CutShort, format!("the tree was cut short, since {why}"));
        self.truncated = true;
        if !self.doubts.contains(&doubt) {
            self.doubts.push(doubt);
        }
    }

    /// Cuts the tree short if it has more elements than this.
    pub fn limit_to(&mut self, most: usize) {
        if self.elements.len() > most {
            self.cut_short(format_args!("it has over {most} elements"));
        }
        self.elements.truncate(most);
    }

    /// Makes true what the rules rely on, whatever a driver or peer sent: sound links, the size limit,
    /// nothing visible beyond the screen's edge, and no `available` read that shows nothing.
    pub fn sanitized(mut self) -> Self {
        self.limit_to(MAX_LIST_ELEMENTS);
        if std::mem::take(&mut self.error_page) {
            self.doubts.push(Doubt::new(DoubtKind::ErrorPage, "the server gave an error page"));
        }
        let (count, whole) = (self.elements.len(), self.size.rect());
        for (index, element) in self.elements.iter_mut().enumerate() {
            element.parent = element.parent.filter(|&parent| parent < index);
            element.label_for = element.label_for.filter(|&control| control < count && control != index);
            element.touch = element.touch.filter(|&point| whole.contains(point));
            if element.visibility == Visibility::Visible && element.bounds.intersect(whole).is_empty() {
                element.visibility = Visibility::OffScreen;
            }
        }
        let shows = |element: &Element| element.is_content() && element.visibility != Visibility::Transparent;
        if self.read == Read::Available && !self.elements.iter().any(shows) {
            self.read = Read::Empty;
        }
        self
    }

    /// From the parent up to the root.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        let parent = |&child: &usize| self.elements.get(child)?.parent.filter(|&parent| parent < child);
        std::iter::successors(parent(&index), parent)
    }

    pub fn is_inside(&self, index: usize, ancestor: usize) -> bool {
        self.ancestors(index).take_while(|&above| above >= ancestor).any(|above| above == ancestor)
    }

    /// The part of an element that the screen and its scrolling ancestors leave in view.
    pub fn clipped_bounds(&self, index: usize) -> Rect {
        let clips = self.ancestors(index).map(|above| &self.elements[above]).filter(|above| above.scroll.is_some());
        let own = self.elements[index].bounds.intersect(self.size.rect());
        clips.fold(own, |rect, clip| rect.intersect(clip.bounds))
    }
}

impl Element {
    pub fn new(role: Role, bounds: Rect) -> Self {
        Self {
            parent: None,
            role,
            text: None,
            continues: false,
            inline: false,
            text_source: TextSource::Tree,
            label: None,
            caption: None,
            drawn_before: false,
            value: None,
            value_alias: None,
            options: Vec::new(),
            hint: None,
            identifier: None,
            bounds,
            visibility: Visibility::Visible,
            unreachable: false,
            touch: None,
            shielded: false,
            enabled: true,
            clickable: false,
            focused: false,
            selected: false,
            busy: false,
            checked: None,
            scroll: None,
            label_for: None,
            window: 0,
            key: None,
            masked: false,
        }
    }

    /// Its text, else its label.
    pub fn name(&self) -> Option<&str> {
        [&self.text, &self.label].into_iter().flatten().map(String::as_str).find(|name| !name.trim().is_empty())
    }

    pub fn is_from_pixels(&self) -> bool {
        self.text_source == TextSource::Pixels
    }

    pub fn is_control(&self) -> bool {
        self.clickable || self.role.is_control()
    }

    /// Something that a person would read or use, as opposed to a mere container.
    pub fn is_content(&self) -> bool {
        self.role.is_control() || (self.name().is_some() && !matches!(self.role, Role::Application | Role::Window))
    }
}

impl Role {
    /// It takes typed text.
    pub fn is_field(self) -> bool {
        matches!(self, Self::TextField | Self::SecureTextField | Self::SearchField | Self::TextView)
    }

    pub fn is_control(self) -> bool {
        use Role::*;
        self.is_field()
            || matches!(
                self,
                Button | Link | Checkbox | Radio | Switch | Slider | Picker | PickerWheel | Tab | MenuItem
            )
    }
}
