//! One node of a layout, and the element that it stands for.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;
use tapproof_driver::output::parse_bounds;
use tapproof_screen::{Element, MAX_ELEMENTS, Role, Scroll, Visibility};
use tapproof_types::geometry::Rect;

/// Children stay unparsed until they are reached, since real pages nest deeper than serde_json will recurse.
#[derive(Deserialize)]
pub(super) struct Node<'a> {
    #[serde(borrow)]
    attributes: Attributes<'a>,
    #[serde(borrow, default)]
    pub children: Children<'a>,
}

/// No more of them are kept than it takes to tell that a screen has too many.
#[derive(Default)]
pub(super) struct Children<'a>(pub Vec<&'a RawValue>);

/// Every value is a string, and which keys there are depends on the version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attributes<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    text: String,
    description: String,
    hint: String,
    id: String,
    key: String,
    bounds: String,
    orig_bounds: String,
    bundle_name: String,
    ability_name: String,
    opacity: String,
    visible: String,
    enabled: String,
    clickable: String,
    checkable: String,
    checked: String,
    focused: String,
    selected: String,
    scrollable: String,
}

impl<'a> Node<'a> {
    pub(super) fn parse(json: &'a RawValue) -> serde_json::Result<Self> {
        serde_json::from_str(json.get())
    }

    pub(super) fn kind(&self) -> &str {
        &self.attributes.kind
    }

    pub(super) fn id(&self) -> &str {
        if self.attributes.id.is_empty() { &self.attributes.key } else { &self.attributes.id }
    }

    pub(super) fn bundle(&self) -> &str {
        &self.attributes.bundle_name
    }

    pub(super) fn ability(&self) -> &str {
        &self.attributes.ability_name
    }

    pub(super) fn bounds(&self) -> Rect {
        parse_bounds(&self.attributes.bounds).unwrap_or_default()
    }

    pub(super) fn uncut_bounds(&self) -> Rect {
        parse_bounds(&self.attributes.orig_bounds).unwrap_or_else(|| self.bounds())
    }

    pub(super) fn is_placeholder(&self) -> bool {
        self.kind().is_empty() && self.bundle().is_empty()
    }

    pub(super) fn is_overlay(&self) -> bool {
        matches!(self.role(), Role::Alert | Role::Sheet) || self.kind() == "MenuWrapper"
    }

    /// It draws for itself, or has another process draw in it.
    pub(super) fn is_canvas(&self) -> bool {
        let is_guest = matches!(self.kind(), "UIExtensionComponent" | "EmbeddedComponent");
        is_guest || matches!(self.kind(), "Canvas" | "XComponent" | "Video" | "Component3D" | "RichText" | "canvas")
    }

    pub(super) fn keep_only_its_place(&mut self) {
        let bounds = std::mem::take(&mut self.attributes.bounds);
        self.attributes = Attributes { kind: "root".into(), bounds, ..Attributes::default() };
        self.children = Children::default();
    }

    pub(super) fn element(&self) -> Element {
        let (own, role) = (&self.attributes, self.role());
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        // A `Swiper` has pages, which are no rows.
        let scroll = Scroll { recycled: self.kind() != "Swiper", ..Scroll::default() };
        let mut element = Element {
            label: given(&own.description),
            identifier: given(self.id()),
            enabled: own.enabled != "false",
            // A dialog is clickable so that a touch on its mask closes it. That does not make it a control.
            clickable: own.clickable == "true" && !self.is_overlay(),
            focused: own.focused == "true" && role != Role::Group && role != Role::Window && !self.is_overlay(),
            selected: own.selected == "true",
            checked: (own.checkable == "true").then(|| own.checked == "true"),
            scroll: (own.scrollable == "true" && !role.is_control()).then_some(scroll),
            ..Element::new(role, self.bounds())
        };
        match role {
            _ if role.is_field() => (element.value, element.hint) = (Some(own.text.clone()), given(&own.hint)),
            Role::Progress if own.text.trim_end_matches('%').parse::<f64>().is_err() => element.text = given(&own.text),
            Role::Slider | Role::Progress | Role::PickerWheel => element.value = given(&own.text),
            Role::Picker => (element.text, element.value) = (given(&own.text), given(&own.text)),
            // These draw no text. What they give as such is a group's name, a page's address or a child's words.
            Role::Checkbox | Role::Radio | Role::Switch | Role::Image | Role::WebView | Role::NavigationBar => {
                element.label = element.label.or_else(|| given(&own.text));
            }
            _ => element.text = given(&own.text),
        }
        if own.opacity.parse::<f64>().is_ok_and(|opacity| opacity < 0.01) {
            element.visibility = Visibility::Transparent;
        } else if own.visible == "false" {
            element.visibility = Visibility::OffScreen;
        }
        element
    }

    /// ArkUI's components have capitals; the parts of a web page have Chromium's names.
    fn role(&self) -> Role {
        let own = &self.attributes;
        // Nothing marks a password field but the stars that it gives in place of its text.
        let is_hidden = !own.text.is_empty() && own.text.chars().all(|c| c == '*' || c == '•');
        match self.kind() {
            "root" | "WindowScene" => Role::Window,
            "Text" | "Span" | "TextClock" | "TextTimer" | "Marquee" | "Toast" | "staticText" | "paragraph" => {
                Role::Text
            }
            "heading" => Role::Heading,
            "Image" | "ImageSpan" | "ImageAnimator" | "SymbolGlyph" | "QRCode" | "image" => Role::Image,
            "Button" | "BackButton" | "SaveButton" | "PasteButton" | "LocationButton" | "button" => Role::Button,
            "Hyperlink" | "link" => Role::Link,
            "TextInput" | "textField" if is_hidden => Role::SecureTextField,
            "TextInput" | "textField" | "textFieldWithComboBox" => Role::TextField,
            "SearchField" | "searchBox" => Role::SearchField,
            // Newer versions put a `SearchField` inside.
            "Search" if !self.children.0.iter().any(|child| child.get().contains("\"SearchField\"")) => {
                Role::SearchField
            }
            "TextArea" | "RichEditor" => Role::TextView,
            // A toggle's hint is its style.
            "Toggle" if own.hint == "Checkbox" => Role::Checkbox,
            "Toggle" if own.hint == "Button" => Role::Button,
            "Toggle" | "Switch" | "switch" => Role::Switch,
            "Checkbox" | "CheckboxGroup" | "checkBox" => Role::Checkbox,
            "Radio" | "radioButton" => Role::Radio,
            "Slider" | "Rating" | "slider" => Role::Slider,
            "Select" | "popUpButton" | "comboBoxSelect" => Role::Picker,
            "TextPicker" | "DatePicker" | "TimePicker" => Role::PickerWheel,
            "ListItem" | "GridItem" | "FlowItem" | "listItem" => Role::Cell,
            "List" | "list" => Role::List,
            "Grid" | "WaterFlow" => Role::Collection,
            "Scroll" | "Swiper" => Role::Scroll,
            "TitleBar" => Role::NavigationBar,
            "ToolBar" => Role::Toolbar,
            "Tabs" => Role::TabGroup,
            "TabBar" => Role::TabBar,
            "tab" => Role::Tab,
            "Menu" => Role::Menu,
            "MenuItem" | "Option" => Role::MenuItem,
            // ArkUI's bar always has a position. One that does not tell it must not pass for a spinner.
            "Progress" if !own.text.is_empty() => Role::Progress,
            "progressIndicator" => Role::Progress,
            "LoadingProgress" => Role::Activity,
            "Dialog" | "AlertDialog" | "ActionSheet" => Role::Alert,
            "ModalPage" | "SheetWrapper" | "SheetPage" | "UIExtensionComponent" => Role::Sheet,
            "Web" | "rootWebArea" => Role::WebView,
            _ => Role::Group,
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Children<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Children<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of nodes")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<Self, S::Error> {
        while let Some(child) = list.next_element::<&RawValue>()? {
            self.0.extend((self.0.len() <= MAX_ELEMENTS).then_some(child));
        }
        Ok(self)
    }
}
