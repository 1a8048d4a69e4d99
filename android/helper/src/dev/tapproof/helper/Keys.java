package dev.tapproof.helper;

import android.os.Bundle;
import android.os.SystemClock;
import android.view.InputDevice;
import android.view.KeyCharacterMap;
import android.view.KeyEvent;
import android.view.accessibility.AccessibilityNodeInfo;
import android.view.accessibility.AccessibilityWindowInfo;

/** Keys and text. What a keyboard has keys for is typed as keys; other text is set on the focused field. */
final class Keys {
    private static final int ACTION_IME_ENTER = 0x01020054;

    private final Automation automation;

    Keys(Automation automation) {
        this.automation = automation;
    }

    void press(int code) {
        send(KeyEvent.ACTION_DOWN, code, 0);
        send(KeyEvent.ACTION_UP, code, 0);
    }

    /** Does what the keyboard's Search, Send or Done does, which Android offers from version 11. */
    void pressAction() throws Refusal {
        AccessibilityNodeInfo field = focusedField();
        if (field == null) {
            throw Refusal.refused("the action key needs a focused text field, and none has the focus");
        }
        for (AccessibilityNodeInfo.AccessibilityAction offered : field.getActionList()) {
            if (offered.getId() == ACTION_IME_ENTER) {
                if (!field.performAction(ACTION_IME_ENTER, new Bundle())) {
                    throw new IllegalStateException("the field did not confirm the action key");
                }
                return;
            }
        }
        if (field.isMultiLine()) {
            throw Refusal.refused("the focused field has no action key");
        }
        // Web pages and Flutter offer no such action, and take Enter for it.
        press(KeyEvent.KEYCODE_ENTER);
    }

    /** Without {@code asKeys} no text passes through the keyboard app, which may compose letters into other ones. */
    void type(String text, boolean asKeys) throws Refusal {
        AccessibilityNodeInfo field = focusedField();
        String content = field == null ? "" : content(field);
        KeyEvent[] strokes = (asKeys || field == null) && text.matches("[ -~\\n\\t]*")
                ? KeyCharacterMap.load(KeyCharacterMap.VIRTUAL_KEYBOARD).getEvents(text.toCharArray())
                : null;
        if (strokes != null) {
            if (!content.isEmpty()) {
                moveToEnd(field, content.length());
            }
            for (KeyEvent stroke : strokes) {
                send(stroke.getAction(), stroke.getKeyCode(), stroke.getMetaState());
            }
        } else if (field == null) {
            throw Refusal.refused("text that is not ASCII needs a focused text field, and none has the focus");
        } else if (field.isPassword() && !content.isEmpty()) {
            throw Refusal.refused("text that is not typed as keys cannot be added to a password; set clear_existing");
        } else if (!setText(field, content + text)) {
            throw Refusal.refused("the focused field accepts only text that is typed as keys");
        }
    }

    void clear(int length) {
        AccessibilityNodeInfo field = focusedField();
        if (field != null && setText(field, "")) {
            return;
        }
        for (int i = 0; i < length; i++) {
            press(KeyEvent.KEYCODE_DEL);
            press(KeyEvent.KEYCODE_FORWARD_DEL);
        }
    }

    /** Back leaves the screen once the keyboard has gone, so this looks again first. */
    void hideKeyboard() {
        for (AccessibilityWindowInfo window : automation.freshWindows()) {
            if (window.getType() == AccessibilityWindowInfo.TYPE_INPUT_METHOD) {
                press(KeyEvent.KEYCODE_BACK);
                return;
            }
        }
    }

    private void moveToEnd(AccessibilityNodeInfo field, int length) {
        if (field.getTextSelectionStart() == length && field.getTextSelectionEnd() == length) {
            return;
        }
        Bundle range = new Bundle();
        range.putInt(AccessibilityNodeInfo.ACTION_ARGUMENT_SELECTION_START_INT, length);
        range.putInt(AccessibilityNodeInfo.ACTION_ARGUMENT_SELECTION_END_INT, length);
        if (!field.performAction(AccessibilityNodeInfo.ACTION_SET_SELECTION, range)) {
            press(KeyEvent.KEYCODE_MOVE_END);
        }
    }

    private void send(int action, int code, int modifiers) {
        // Each event is stamped as it goes: the system drops those that have waited too long.
        long now = SystemClock.uptimeMillis();
        KeyEvent event = new KeyEvent(now, now, action, code, 0, modifiers,
                KeyCharacterMap.VIRTUAL_KEYBOARD, 0, 0, InputDevice.SOURCE_KEYBOARD);
        if (!automation.inject(event, true) && action == KeyEvent.ACTION_DOWN) {
            throw new IllegalStateException("no window confirmed the key");
        }
    }

    private AccessibilityNodeInfo focusedField() {
        AccessibilityNodeInfo root = null;
        for (AccessibilityWindowInfo window : automation.freshWindows()) {
            if (window.isFocused()) {
                root = window.getRoot();
            }
        }
        return focusedField(root == null ? automation.activeRoot() : root, 0);
    }

    /** A search of our own, because findFocus stops at the host view of Flutter and of some WebViews. */
    private static AccessibilityNodeInfo focusedField(AccessibilityNodeInfo node, int depth) {
        if (node == null || depth > Tree.DEEPEST) {
            return null;
        }
        if (node.isFocused() && node.isEditable()) {
            return node;
        }
        for (int i = 0; i < node.getChildCount(); i++) {
            AccessibilityNodeInfo found = focusedField(node.getChild(i), depth + 1);
            if (found != null) {
                return found;
            }
        }
        return null;
    }

    private static String content(AccessibilityNodeInfo field) {
        if (field.getText() == null) {
            return "";
        }
        Boolean showsHint = Tree.showsHint(field);
        // Android 7 does not say, but the cursor of a field that shows its hint is at the start.
        boolean empty = showsHint == null ? field.getTextSelectionEnd() <= 0 : showsHint;
        return empty ? "" : field.getText().toString();
    }

    private static boolean setText(AccessibilityNodeInfo field, String text) {
        Bundle arguments = new Bundle();
        arguments.putCharSequence(AccessibilityNodeInfo.ACTION_ARGUMENT_SET_TEXT_CHARSEQUENCE, text);
        return field.performAction(AccessibilityNodeInfo.ACTION_SET_TEXT, arguments);
    }
}
