package android.content;

import android.os.PersistableBundle;

public class ClipDescription {
    public void setExtras(PersistableBundle extras) {}
}
