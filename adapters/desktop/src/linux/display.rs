//! An X display's windows and pixels. Every call blocks.

use tapproof_driver::unsupported;
use tapproof_types::{
    error::Error,
    geometry::{Rect, Size},
};
use x11rb::{
    CURRENT_TIME,
    connection::{Connection, RequestConnection},
    errors::ReplyError,
    protocol::xproto::{
        Atom, AtomEnum, ClientMessageEvent, ConfigureWindowAux, ConnectionExt, EventMask, GetPropertyReply,
        ImageFormat, ImageOrder, InputFocus, MapState, StackMode, WindowClass,
    },
    rust_connection::RustConnection,
};

use super::lost;
use crate::desk::{Frame, Layout, Window, WindowKind};

pub(super) struct Display {
    pub x: RustConnection,
    pub root: u32,
    pub atoms: Atoms,
    /// There is no window manager, so placing windows and handing out the keyboard fall to us.
    is_unmanaged: bool,
}

x11rb::atom_manager! {
    pub(super) Atoms: AtomsCookie {
        AT_SPI_BUS,
        WM_PROTOCOLS,
        WM_STATE,
        _GTK_FRAME_EXTENTS,
        _NET_ACTIVE_WINDOW,
        _NET_WM_NAME,
        _NET_WM_PID,
        _NET_WM_PING,
        _NET_WM_WINDOW_TYPE,
        _NET_WM_WINDOW_TYPE_TOOLTIP,
    }
}

impl Display {
    pub(super) fn new(x: RustConnection, screen: usize, is_unmanaged: bool) -> Result<Self, Error> {
        let root = x.setup().roots.get(screen).ok_or_else(|| lost("it has no such screen"))?.root;
        let atoms = Atoms::new(&x).map_err(lost)?.reply().map_err(lost)?;
        let display = Self { x, root, atoms, is_unmanaged };
        if !display.has_extension("XTEST").map_err(lost)? {
            return Err(
                unsupported("the X display takes no input: it lacks XTEST").hint("set `desktop.private = true`")
            );
        }
        if is_unmanaged {
            // The pointer starts in the middle, where it would raise a tooltip.
            display.x.warp_pointer(x11rb::NONE, root, 0, 0, 0, 0, 0, 0).map_err(lost)?;
        }
        Ok(display)
    }

    pub(super) fn has_extension(&self, name: &'static str) -> Result<bool, ReplyError> {
        Ok(self.x.extension_information(name)?.is_some())
    }

    pub(super) fn accessibility_bus(&self) -> Result<Option<String>, ReplyError> {
        self.text(self.root, self.atoms.AT_SPI_BUS)
    }

    pub(super) fn survey(&self) -> Result<Layout, ReplyError> {
        // Nobody waits for these: changes of the keymap, and errors about windows that had gone.
        while self.x.poll_for_event()?.is_some() {}
        let (tops, focus) = (self.x.query_tree(self.root)?.reply()?.children, self.focused_top()?);
        let asked = tops.iter().map(|&top| self.x.get_window_attributes(top)).collect::<Result<Vec<_>, _>>()?;
        let mut windows = Vec::new();
        for (top, attributes) in tops.into_iter().zip(asked) {
            let shown = unless_gone(attributes.reply())?
                .filter(|it| it.map_state == MapState::VIEWABLE && it.class == WindowClass::INPUT_OUTPUT);
            let Some(attributes) = shown else { continue };
            let window = unless_gone(self.describe(top, attributes.override_redirect, focus == Some(top)))?;
            windows.extend(window.filter(|window| window.frame.area() > 1));
        }
        if self.is_unmanaged
            && let Some(top) = windows.iter().rfind(|window| window.kind == WindowKind::Ordinary).map(|top| top.id)
            && focus != Some(top)
            && unless_gone(self.x.set_input_focus(InputFocus::POINTER_ROOT, top, CURRENT_TIME)?.check())?.is_some()
        {
            windows.iter_mut().for_each(|window| window.has_keyboard = window.id == top);
        }
        Ok(Layout { size: self.size()?, windows })
    }

    fn size(&self) -> Result<Size, ReplyError> {
        let whole = self.x.get_geometry(self.root)?.reply()?;
        Ok(Size { width: whole.width.into(), height: whole.height.into() })
    }

    /// The child of the root in which the focus lies.
    fn focused_top(&self) -> Result<Option<u32>, ReplyError> {
        let mut window = self.x.get_input_focus()?.reply()?.focus;
        // 0 and 1 are no windows: the keys go nowhere, or to wherever the pointer is.
        while window > 1 && window != self.root {
            let Some(family) = unless_gone(self.x.query_tree(window)?.reply())? else { break };
            if family.parent == self.root {
                return Ok(Some(window));
            }
            window = family.parent;
        }
        Ok(None)
    }

    fn describe(&self, top: u32, is_popup: bool, has_keyboard: bool) -> Result<Window, ReplyError> {
        let id = if self.is_unmanaged || is_popup { top } else { self.client_in(top, 3)?.unwrap_or(top) };
        let kind = match is_popup {
            false => WindowKind::Ordinary,
            true if self
                .numbers(id, self.atoms._NET_WM_WINDOW_TYPE)?
                .contains(&self.atoms._NET_WM_WINDOW_TYPE_TOOLTIP) =>
            {
                WindowKind::Tooltip
            }
            true => WindowKind::Popup,
        };
        let title = match self.text(id, self.atoms._NET_WM_NAME)? {
            Some(title) => title,
            None => self.text(id, AtomEnum::WM_NAME.into())?.unwrap_or_default(),
        };
        let (process, whole) = (self.numbers(id, self.atoms._NET_WM_PID)?.pop(), self.place(id)?);
        let bounds = if is_popup { whole } else { self.without_shadow(id, whole)? };
        let frame = if id == top || bounds != whole { bounds } else { self.place(top)? };
        Ok(Window { id, process, kind, title, bounds, frame, has_keyboard })
    }

    /// The app's own window inside a window manager's frame.
    fn client_in(&self, window: u32, depth: u8) -> Result<Option<u32>, ReplyError> {
        if !self.numbers(window, self.atoms.WM_STATE)?.is_empty() {
            return Ok(Some(window));
        }
        let children = if depth == 0 { Vec::new() } else { self.x.query_tree(window)?.reply()?.children };
        children.into_iter().rev().find_map(|child| self.client_in(child, depth - 1).transpose()).transpose()
    }

    fn place(&self, window: u32) -> Result<Rect, ReplyError> {
        let (size, origin) = (self.x.get_geometry(window)?, self.x.translate_coordinates(window, self.root, 0, 0)?);
        let (size, origin) = (size.reply()?, origin.reply()?);
        Ok(Rect::new(origin.dst_x.into(), origin.dst_y.into(), size.width.into(), size.height.into()))
    }

    /// GTK pads a window to draw its shadow. What lies beneath shows through there, and takes the clicks.
    fn without_shadow(&self, window: u32, whole: Rect) -> Result<Rect, ReplyError> {
        let sides = self.numbers(window, self.atoms._GTK_FRAME_EXTENTS)?;
        let Ok(sides) = <[u32; 4]>::try_from(sides) else { return Ok(whole) };
        let [left, right, top, bottom] = sides.map(|side| side.min(u16::MAX.into()).cast_signed());
        Ok(Rect::from_edges(whole.x + left, whole.y + top, whole.right() - right, whole.bottom() - bottom))
    }

    pub(super) fn raise(&self, window: &Window, is_new: bool) -> Result<(), ReplyError> {
        if self.is_unmanaged {
            let (mut change, size) = (ConfigureWindowAux::new().stack_mode(StackMode::ABOVE), self.size()?);
            if is_new {
                let margin = |whole: i32, own: i32| ((whole - own) / 2).max(0);
                change = change.x(margin(size.width, window.frame.width)).y(margin(size.height, window.frame.height));
            }
            return unless_gone(self.x.configure_window(window.id, &change)?.check()).map(drop);
        }
        // 2 says that a person asked, so the window manager does not take it for an app that steals the focus.
        let wish = ClientMessageEvent::new(32, window.id, self.atoms._NET_ACTIVE_WINDOW, [2, CURRENT_TIME, 0, 0, 0]);
        self.x
            .send_event(false, self.root, EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY, wish)?
            .check()
    }

    /// `None` if the display's pixels are not of the usual kind.
    pub(super) fn capture(&self) -> Result<Option<Frame>, ReplyError> {
        let whole = self.x.get_geometry(self.root)?.reply()?;
        let image = self.x.get_image(ImageFormat::Z_PIXMAP, self.root, 0, 0, whole.width, whole.height, !0)?.reply()?;
        let is_usual = matches!(image.depth, 24 | 32) && self.x.setup().image_byte_order == ImageOrder::LSB_FIRST;
        Ok(is_usual.then(|| Frame { bytes: image.data, width: whole.width.into(), height: whole.height.into() }))
    }

    pub(super) fn numbers(&self, window: u32, name: Atom) -> Result<Vec<u32>, ReplyError> {
        Ok(self.property(window, name)?.value32().into_iter().flatten().collect())
    }

    fn text(&self, window: u32, name: Atom) -> Result<Option<String>, ReplyError> {
        let bytes = self.property(window, name)?.value;
        Ok((!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn property(&self, window: u32, name: Atom) -> Result<GetPropertyReply, ReplyError> {
        self.x.get_property(false, window, name, AtomEnum::ANY, 0, 1024)?.reply()
    }
}

/// A window may be destroyed between any two requests, and the server then refuses the second.
pub(super) fn unless_gone<T>(outcome: Result<T, ReplyError>) -> Result<Option<T>, ReplyError> {
    match outcome {
        Err(ReplyError::X11Error(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
