package android.content;

import android.os.IBinder;
import rig.Phone;

/** With the parameters that it has in Android 14. */
public interface IClipboard {
    default ClipData getPrimaryClip(String caller, String tag, int user, int device) {
        return Phone.SYSTEM.ask("clipboard", caller, user).stream()
                .map(clip -> ClipData.newPlainText("", clip.get("text"))).findFirst().orElse(null);
    }

    default void setPrimaryClip(ClipData clip, String caller, String tag, int user, int device) {
        Phone.SYSTEM.ask("clipboard", caller, user, clip.getItemAt(0).getText());
    }

    abstract class Stub {
        public static IClipboard asInterface(IBinder binder) {
            return new IClipboard() {};
        }
    }
}
