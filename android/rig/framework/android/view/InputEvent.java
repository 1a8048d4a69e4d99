package android.view;

public abstract class InputEvent {
    /** The event as the phone is told it. */
    public Object[] words;
}
