package dev.tapproof.helper;

import android.content.ClipData;
import android.content.ClipDescription;
import android.os.IBinder;
import android.os.PersistableBundle;
import java.lang.reflect.Method;

/** The system's clipboard service, asked as the shell's own package, which may read it from the background. */
final class Clipboard {
    private static final String SHELL = "com.android.shell";
    /** From Android 13 a preview would otherwise lie over the app for some seconds. */
    private static final String NO_PREVIEW = "com.android.systemui.SUPPRESS_CLIPBOARD_OVERLAY";
    private static final int DEFAULT_DEVICE = 0;
    private static final Method SET_EXTRAS = Hidden.find(ClipDescription.class, "setExtras", PersistableBundle.class);

    private Clipboard() {}

    static String read(int user) throws ReflectiveOperationException, Refusal {
        Class<?> service = Class.forName("android.content.IClipboard");
        Method get = first(
                Hidden.find(service, "getPrimaryClip", String.class, String.class, int.class, int.class),
                Hidden.find(service, "getPrimaryClip", String.class, String.class, int.class),
                Hidden.find(service, "getPrimaryClip", String.class, int.class),
                Hidden.find(service, "getPrimaryClip", String.class));
        ClipData clip = (ClipData) Hidden.call(get, connect(), arguments(get, null, user));
        CharSequence text = clip == null || clip.getItemCount() == 0 ? null : clip.getItemAt(0).getText();
        return text == null ? "" : text.toString();
    }

    static void write(int user, String text) throws ReflectiveOperationException, Refusal {
        Class<?> service = Class.forName("android.content.IClipboard");
        Method set = first(
                Hidden.find(service, "setPrimaryClip", ClipData.class, String.class, String.class, int.class, int.class),
                Hidden.find(service, "setPrimaryClip", ClipData.class, String.class, String.class, int.class),
                Hidden.find(service, "setPrimaryClip", ClipData.class, String.class, int.class),
                Hidden.find(service, "setPrimaryClip", ClipData.class, String.class));
        ClipData clip = ClipData.newPlainText("", text);
        PersistableBundle extras = new PersistableBundle();
        extras.putBoolean(NO_PREVIEW, true);
        Hidden.call(SET_EXTRAS, clip.getDescription(), extras);
        Hidden.call(set, connect(), arguments(set, clip, user));
    }

    private static Object connect() throws ReflectiveOperationException, Refusal {
        Method find = Hidden.find(Class.forName("android.os.ServiceManager"), "getService", String.class);
        Object binder = Hidden.call(find, null, "clipboard");
        if (binder == null) {
            throw Refusal.refused("this device has no clipboard service");
        }
        Method wrap = Hidden.find(Class.forName("android.content.IClipboard$Stub"), "asInterface", IBinder.class);
        return Hidden.call(wrap, null, binder);
    }

    private static Method first(Method... forms) throws Refusal {
        for (Method form : forms) {
            if (form != null) {
                return form;
            }
        }
        throw Refusal.refused("this device's clipboard service is not one that is known");
    }

    /** Later versions added the user, an attribution tag after the package, and a device after the user. */
    private static Object[] arguments(Method form, ClipData clip, int user) {
        Class<?>[] types = form.getParameterTypes();
        Object[] arguments = new Object[types.length];
        for (int i = 0; i < types.length; i++) {
            boolean isFirstOfType = i == 0 || types[i - 1] != types[i];
            if (types[i] == String.class) {
                arguments[i] = isFirstOfType ? SHELL : null;
            } else if (types[i] == int.class) {
                arguments[i] = isFirstOfType ? user : DEFAULT_DEVICE;
            } else {
                arguments[i] = clip;
            }
        }
        return arguments;
    }
}
