//! The C calls that no crate wraps safely, and all of this crate's unsafe code. Each result that follows Core
//! Foundation's "create" rule is owned at once, and each value's type is checked before it is used.

#![expect(unsafe_code, reason = "the accessibility API is C")]

use std::{ffi::c_void, ptr, time::Duration};

use core_foundation::{
    ConcreteCFType,
    array::CFArray,
    base::{CFHash, CFIndex, CFRange, CFType, CFTypeID, CFTypeRef, TCFType},
    dictionary::CFDictionary,
    string::{CFString, CFStringRef},
};
use core_graphics::{
    event::CGEventRef,
    window::{copy_window_info, kCGNullWindowID, kCGWindowListExcludeDesktopElements, kCGWindowListOptionOnScreenOnly},
};
use tapproof_types::geometry::{Point, Rect};

/// An `AXUIElement`.
#[derive(Clone)]
pub(super) struct Accessible(CFType);

pub(super) type Record = CFDictionary<CFString, CFType>;
pub(super) type AxError = i32;

#[link(name = "ApplicationServices", kind = "framework")]
unsafe extern "C" {
    safe fn AXIsProcessTrusted() -> u8;
    safe fn AXUIElementGetTypeID() -> CFTypeID;
    safe fn AXValueGetTypeID() -> CFTypeID;
    safe fn AXUIElementCreateSystemWide() -> CFTypeRef;
    safe fn AXUIElementCreateApplication(process: i32) -> CFTypeRef;
    fn AXUIElementSetMessagingTimeout(element: CFTypeRef, seconds: f32) -> AxError;
    fn AXUIElementGetPid(element: CFTypeRef, process: &mut i32) -> AxError;
    fn AXUIElementCopyAttributeValue(element: CFTypeRef, name: CFStringRef, value: &mut CFTypeRef) -> AxError;
    fn AXUIElementSetAttributeValue(element: CFTypeRef, name: CFStringRef, value: CFTypeRef) -> AxError;
    fn AXUIElementCopyElementAtPosition(within: CFTypeRef, x: f32, y: f32, element: &mut CFTypeRef) -> AxError;
    fn AXValueCreate(kind: u32, value: *const c_void) -> CFTypeRef;
    fn AXValueGetValue(value: CFTypeRef, kind: u32, into: *mut c_void) -> u8;
    fn CGEventKeyboardGetUnicodeString(event: *const c_void, most: usize, length: &mut usize, units: *mut u16);
}

pub(super) fn is_trusted() -> bool {
    AXIsProcessTrusted() != 0
}

/// How long any app may take to answer.
pub(super) fn set_timeout(timeout: Duration) {
    // SAFETY: the element lives through the call.
    unsafe { AXUIElementSetMessagingTimeout(Accessible::system().0.as_CFTypeRef(), timeout.as_secs_f32()) };
}

impl Accessible {
    pub(super) fn system() -> Self {
        // SAFETY: it is newly created, and never null.
        Self(unsafe { CFType::wrap_under_create_rule(AXUIElementCreateSystemWide()) })
    }

    pub(super) fn application(process: u32) -> Self {
        // SAFETY: it is newly created, and never null, whether or not there is such a process.
        Self(unsafe { CFType::wrap_under_create_rule(AXUIElementCreateApplication(process.cast_signed())) })
    }

    pub(super) fn at(point: Point) -> Option<Self> {
        let (system, mut found) = (Self::system(), ptr::null());
        // SAFETY: the element lives through the call, which leaves `found` null or gives it a new reference.
        unsafe {
            AXUIElementCopyElementAtPosition(system.0.as_CFTypeRef(), point.x as f32, point.y as f32, &mut found);
            Self::of(owned(found)?)
        }
    }

    fn of(value: CFType) -> Option<Self> {
        (value.type_of() == AXUIElementGetTypeID()).then_some(Self(value))
    }

    pub(super) fn process(&self) -> Option<u32> {
        let mut process = 0;
        // SAFETY: `self` is a live element.
        (unsafe { AXUIElementGetPid(self.0.as_CFTypeRef(), &mut process) } == 0).then(|| process.cast_unsigned())
    }

    /// The same for two handles on one element.
    pub(super) fn hash(&self) -> usize {
        // SAFETY: `self` is a live object.
        unsafe { CFHash(self.0.as_CFTypeRef()) }
    }

    pub(super) fn copy(&self, name: &str) -> Result<CFType, AxError> {
        let (name, mut value) = (CFString::new(name), ptr::null());
        // SAFETY: both arguments live through the call, which leaves `value` null or gives it a new reference.
        unsafe {
            let error = AXUIElementCopyAttributeValue(self.0.as_CFTypeRef(), name.as_concrete_TypeRef(), &mut value);
            owned(value).ok_or(error)
        }
    }

    pub(super) fn set(&self, name: &str, value: &impl TCFType) -> Result<(), AxError> {
        let name = CFString::new(name);
        // SAFETY: all three live through the call.
        match unsafe {
            AXUIElementSetAttributeValue(self.0.as_CFTypeRef(), name.as_concrete_TypeRef(), value.as_CFTypeRef())
        } {
            0 => Ok(()),
            error => Err(error),
        }
    }

    pub(super) fn get<T: ConcreteCFType>(&self, name: &str) -> Option<T> {
        self.copy(name).ok()?.downcast_into()
    }

    pub(super) fn element(&self, name: &str) -> Option<Self> {
        Self::of(self.copy(name).ok()?)
    }

    pub(super) fn children(&self) -> Result<Vec<Self>, AxError> {
        let list = self.copy("AXChildren")?.downcast_into::<CFArray>();
        Ok(list.iter().flat_map(items).filter_map(Self::of).collect())
    }

    pub(super) fn bounds(&self) -> Option<Rect> {
        let pair = |name: &str, kind: u32| {
            let (value, mut pair) =
                (self.copy(name).ok().filter(|it| it.type_of() == AXValueGetTypeID())?, [0.0_f64; 2]);
            // SAFETY: it is an `AXValue`, and a point and a size are each two doubles.
            (unsafe { AXValueGetValue(value.as_CFTypeRef(), kind, pair.as_mut_ptr().cast()) } != 0).then_some(pair)
        };
        let ([x, y], [width, height]) = (pair("AXPosition", POINT)?, pair("AXSize", SIZE)?);
        Some(Rect::new(x as i32, y as i32, width as i32, height as i32))
    }
}

pub(super) fn caret_at(location: CFIndex) -> Option<CFType> {
    let range = CFRange { location, length: 0 };
    // SAFETY: the pointer is to a range, as the kind says; it is copied, and the result is new.
    unsafe { owned(AXValueCreate(RANGE, ptr::from_ref(&range).cast())) }
}

/// The windows on the screen, highest first.
pub(super) fn windows() -> Option<Vec<Record>> {
    let list =
        copy_window_info(kCGWindowListOptionOnScreenOnly | kCGWindowListExcludeDesktopElements, kCGNullWindowID)?;
    Some(items(&list).iter().filter_map(record).collect())
}

/// For the window server's dictionaries alone.
pub(super) fn record(value: &CFType) -> Option<Record> {
    let dictionary = value.downcast::<CFDictionary>()?;
    // SAFETY: it is a dictionary, and those of the window server map strings to Core Foundation objects.
    Some(unsafe { Record::wrap_under_get_rule(dictionary.as_concrete_TypeRef()) })
}

/// What a key event would type under the keyboard layout in use.
pub(super) fn typed_by(event: &CGEventRef) -> String {
    let (mut units, mut length) = ([0; 4], 0);
    // SAFETY: a `CGEventRef` is at its event's address, and no more units are written than there is room for.
    unsafe {
        CGEventKeyboardGetUnicodeString(ptr::from_ref(event).cast(), units.len(), &mut length, units.as_mut_ptr())
    };
    String::from_utf16_lossy(&units[..length.min(units.len())])
}

fn items(list: &CFArray) -> Vec<CFType> {
    // SAFETY: the arrays of both APIs hold Core Foundation objects, and each is retained while the array lives.
    list.iter().map(|item| unsafe { CFType::wrap_under_get_rule(*item) }).collect()
}

/// # Safety
/// `value` is null, or a reference that the caller owns and gives up.
unsafe fn owned(value: CFTypeRef) -> Option<CFType> {
    // SAFETY: as the caller promises.
    (!value.is_null()).then(|| unsafe { CFType::wrap_under_create_rule(value) })
}

// The kinds of `AXValue`.
const POINT: u32 = 1;
const SIZE: u32 = 2;
const RANGE: u32 = 4;
