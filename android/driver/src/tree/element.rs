//! What one accessibility node is to a person: its role, and which of its strings are text, content or only a hint.

use tapproof_screen::{Element, Role, Scroll};

use super::xml::Node;

impl Node {
    pub(super) fn to_element(&self) -> Element {
        let about = &self.about;
        let owned = |name: &str| about.text(name).map(str::to_owned);
        let mut element = Element::new(self.role(), self.bounds);
        element.identifier = owned("resource-id");
        element.key = owned("key");
        element.label = owned("content-desc");
        element.enabled = about.get("enabled") != Some("false");
        element.clickable = about.is("clickable") || about.is("long-clickable");
        element.focused = about.is("focused");
        element.selected = about.is("selected");
        element.checked = about.is("checkable").then(|| about.is("checked"));
        element.scroll = about.is("scrollable").then(|| self.scroll());
        match element.role {
            role if role.is_field() => {
                // An empty field reports its hint as its text.
                let text = about.get("text").unwrap_or_default();
                let masked = text.contains(['•', '●', '*']);
                let shows_hint = self.shows_hint().unwrap_or(role == Role::SecureTextField && !masked);
                let may_be_hint = shows_hint || (self.shows_hint().is_none() && role != Role::SecureTextField);
                element.hint = owned("hint").or_else(|| owned("text").filter(|_| may_be_hint));
                element.value = Some(if shows_hint { "" } else { text }.to_owned());
            }
            // A WebView's text is the page's title and a web image's is its alt text or file name: neither is drawn.
            Role::WebView | Role::Image => element.label = element.label.or_else(|| owned("text")),
            Role::Slider | Role::Progress => {
                // Appium gives the position as the text. A spinner has none, whatever words it has.
                let (number, words) = about.text("text").map_or((None, None), |text| match text.parse::<f64>() {
                    Ok(_) => (Some(text), None),
                    Err(_) => (None, Some(text)),
                });
                element.text = words.map(str::to_owned);
                let position = about.get("progress").or(number);
                element.value = position.map(|position| position.trim_end_matches(".0").to_owned());
            }
            _ => {
                element.text = owned("text");
                // A state is only spoken, so it stands for a value only where the element shows nothing else.
                let is_bare = element.text.is_none() && element.checked.is_none() && self.children.is_empty();
                element.value = owned("state").filter(|_| is_bare);
            }
        }
        if element.label == element.text {
            element.label = None;
        }
        element
    }

    /// `None` where the dump cannot tell.
    fn shows_hint(&self) -> Option<bool> {
        match (self.about.get("showing-hint"), self.about.get("hint")) {
            (Some("true"), _) => Some(true),
            (Some(_), _) => Some(false),
            (None, Some(hint)) => Some(self.about.get("text") == Some(hint)),
            (None, None) => None,
        }
    }

    /// Without its package.
    pub(super) fn class(&self) -> &str {
        self.about.get("class").and_then(|class| class.rsplit('.').next()).unwrap_or_default()
    }

    pub(super) fn is_field(&self) -> bool {
        self.about.is("editable") || ["EditText", "AutoCompleteTextView"].iter().any(|end| self.class().ends_with(end))
    }

    fn role(&self) -> Role {
        let (about, class) = (&self.about, self.class());
        let by_class = ROLES.iter().find(|(end, _)| class.ends_with(end)).map(|(_, role)| *role);
        // Compose, Flutter and React Native make their controls of plain views.
        match by_class {
            _ if self.is_field() && about.is("password") => Role::SecureTextField,
            _ if self.is_field() && about.get("resource-id") == Some("android:id/search_src_text") => Role::SearchField,
            _ if self.is_field() => Role::TextField,
            Some(Role::Text) | None if about.is("checkable") => Role::Checkbox,
            Some(Role::Text) | None if about.is("heading") => Role::Heading,
            Some(role) => role,
            None if about.is("scrollable") => Role::Scroll,
            None if about.is("clickable") && self.is_plain_view() && self.is_named_or_filled() => Role::Button,
            None if about.text("text").is_some() => Role::Text,
            None => Role::Group,
        }
    }

    fn is_plain_view(&self) -> bool {
        matches!(self.class(), "View" | "ViewGroup")
    }

    /// A clickable view with neither is a backdrop.
    fn is_named_or_filled(&self) -> bool {
        !self.children.is_empty() || ["text", "content-desc"].iter().any(|name| self.about.text(name).is_some())
    }

    fn scroll(&self) -> Scroll {
        // A `ScrollView` too may be Compose's, Flutter's or a virtual list's. A pager's other pages are no rows.
        let unknown = Scroll { recycled: !self.class().contains("ViewPager"), ..Scroll::default() };
        let Some(actions) = self.about.get("scrolls") else { return unknown };
        let offers = |way: &str| actions.split(' ').any(|action| action == way);
        // Many lists offer only forward and backward, which do not say along which side.
        let names_sides = ["up", "down", "left", "right"].into_iter().any(offers);
        let way = |side: &str, vague: &str| (names_sides || !offers(vague)).then(|| offers(side));
        let sideways = |side| {
            if offers("forward") || offers("backward") { names_sides.then(|| offers(side)) } else { Some(offers(side)) }
        };
        Scroll {
            up: way("up", "backward"),
            down: way("down", "forward"),
            left: sideways("left"),
            right: sideways("right"),
            ..unknown
        }
    }
}

/// By the end of the class's name; the first that fits.
const ROLES: [(&str, Role); 29] = [
    ("RadioButton", Role::Radio),
    ("ToggleButton", Role::Switch),
    ("Switch", Role::Switch),
    ("SwitchCompat", Role::Switch),
    ("SwitchMaterial", Role::Switch),
    ("CheckBox", Role::Checkbox),
    ("CompoundButton", Role::Checkbox),
    ("Button", Role::Button),
    ("SeekBar", Role::Slider),
    ("RatingBar", Role::Slider),
    ("ProgressBar", Role::Progress),
    ("ProgressIndicator", Role::Progress),
    ("Spinner", Role::Picker),
    ("NumberPicker", Role::PickerWheel),
    ("TextView", Role::Text),
    ("ImageView", Role::Image),
    ("Image", Role::Image),
    ("WebView", Role::WebView),
    ("RecyclerView", Role::List),
    ("ListView", Role::List),
    ("GridView", Role::Collection),
    ("ScrollView", Role::Scroll),
    ("ViewPager", Role::Scroll),
    ("Toolbar", Role::Toolbar),
    ("TabWidget", Role::TabBar),
    ("TabLayout", Role::TabBar),
    ("$Tab", Role::Tab),
    ("MenuItem", Role::MenuItem),
    ("Dialog", Role::Alert),
];
