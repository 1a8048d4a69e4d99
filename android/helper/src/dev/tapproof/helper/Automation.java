package dev.tapproof.helper;

import android.accessibilityservice.AccessibilityServiceInfo;
import android.app.UiAutomation;
import android.graphics.Bitmap;
import android.graphics.Point;
import android.os.HandlerThread;
import android.os.Looper;
import android.view.Display;
import android.view.InputEvent;
import android.view.accessibility.AccessibilityNodeInfo;
import android.view.accessibility.AccessibilityWindowInfo;
import java.io.ByteArrayOutputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.util.List;

/** The one lasting UiAutomation connection, made as the stock uiautomator makes it: with no app and no Context. */
final class Automation {
    /** Leaves TalkBack and other accessibility services running. */
    private static final int DONT_SUPPRESS_SERVICES = 1;
    private static final int JPEG_QUALITY = 85;
    private static final Method CLEAR_CACHE = Hidden.find(UiAutomation.class, "clearCache");
    private static final Method AWAIT_WINDOWS = Hidden.find(UiAutomation.class, "syncInputTransactions");
    private static final Method INJECT_DURING_ANIMATIONS =
            Hidden.find(UiAutomation.class, "injectInputEvent", InputEvent.class, boolean.class, boolean.class);

    private final UiAutomation ui;
    private final AccessibilityServiceInfo service;
    private boolean injected;

    private Automation(UiAutomation ui, AccessibilityServiceInfo service) {
        this.ui = ui;
        this.service = service;
    }

    static Automation connect(Events events) throws ReflectiveOperationException {
        HandlerThread callbacks = new HandlerThread("callbacks");
        callbacks.start();
        Object connection = Class.forName("android.app.UiAutomationConnection").getConstructor().newInstance();
        Constructor<UiAutomation> constructor = UiAutomation.class.getDeclaredConstructor(
                Looper.class, Class.forName("android.app.IUiAutomationConnection"));
        constructor.setAccessible(true);
        UiAutomation ui = constructor.newInstance(callbacks.getLooper(), connection);
        Hidden.call(UiAutomation.class.getMethod("connect", int.class), ui, DONT_SUPPRESS_SERVICES);

        AccessibilityServiceInfo service = ui.getServiceInfo();
        if (service == null) {
            throw new IllegalStateException("the accessibility service did not connect");
        }
        service.flags |= AccessibilityServiceInfo.FLAG_RETRIEVE_INTERACTIVE_WINDOWS
                | AccessibilityServiceInfo.FLAG_REPORT_VIEW_IDS
                | AccessibilityServiceInfo.FLAG_INCLUDE_NOT_IMPORTANT_VIEWS;
        ui.setServiceInfo(service);
        ui.setOnAccessibilityEventListener(events);
        return new Automation(ui, service);
    }

    /** Nodes are cached in this process and go stale, so every look starts here. */
    List<AccessibilityWindowInfo> freshWindows() {
        if (!Boolean.TRUE.equals(Hidden.call(CLEAR_CACHE, ui))) {
            // Before Android 14 this side effect is the only stable way to clear it.
            ui.setServiceInfo(service);
        }
        return ui.getWindows();
    }

    AccessibilityNodeInfo activeRoot() {
        return ui.getRootInActiveWindow();
    }

    /** As the screen is now turned. */
    Point screenSize() throws ReflectiveOperationException {
        Class<?> displays = Class.forName("android.hardware.display.DisplayManagerGlobal");
        Object manager = Hidden.call(displays.getMethod("getInstance"), null);
        Method find = displays.getMethod("getRealDisplay", int.class);
        Point size = new Point();
        ((Display) Hidden.call(find, manager, Display.DEFAULT_DISPLAY)).getRealSize(size);
        return size;
    }

    byte[] screenshot() throws Refusal {
        Bitmap bitmap = ui.takeScreenshot();
        if (bitmap == null) {
            throw Refusal.refused("the system gave no screenshot");
        }
        ByteArrayOutputStream jpeg = new ByteArrayOutputStream();
        boolean encoded = bitmap.compress(Bitmap.CompressFormat.JPEG, JPEG_QUALITY, jpeg);
        bitmap.recycle();
        if (!encoded) {
            throw Refusal.refused("the screenshot could not be encoded");
        }
        return jpeg.toByteArray();
    }

    /** From Android 10, waits up to five seconds for windows to stop sliding. What moves inside one does not count. */
    void awaitWindows() {
        Hidden.call(AWAIT_WINDOWS, ui);
    }

    /** Returns whether a window took the event, which is only known when {@code wait} is set. */
    boolean inject(InputEvent event, boolean wait) {
        // The public form waits for window animations at each press and lift, which would stretch a gesture.
        boolean taken = INJECT_DURING_ANIMATIONS == null
                ? ui.injectInputEvent(event, wait)
                : (Boolean) Hidden.call(INJECT_DURING_ANIMATIONS, ui, event, wait, false);
        injected = true;
        return taken;
    }

    void beginRequest() {
        injected = false;
    }

    /** Whether the current request has sent any input. */
    boolean hasInjected() {
        return injected;
    }
}
