package android.view.accessibility;

import android.graphics.Rect;
import android.os.Bundle;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import rig.Phone;

public class AccessibilityNodeInfo {
    public enum AccessibilityAction {
        ACTION_SCROLL_UP, ACTION_SCROLL_DOWN, ACTION_SCROLL_LEFT, ACTION_SCROLL_RIGHT,
        ACTION_SCROLL_BACKWARD, ACTION_SCROLL_FORWARD, ACTION_IME_ENTER;

        public int getId() { return this == ACTION_IME_ENTER ? 0x01020054 : 0; }
    }

    public record RangeInfo(float getMin, float getMax, float getCurrent) {}

    public final List<AccessibilityNodeInfo> children = new ArrayList<>();
    private Map<String, String> record;

    public AccessibilityNodeInfo(Map<String, String> record) {
        this.record = record;
    }

    public int getChildCount() { return children.size(); }
    public AccessibilityNodeInfo getChild(int index) { return children.get(index); }
    public CharSequence getClassName() { return record.get("class"); }
    public CharSequence getPackageName() { return record.get("package"); }
    public String getViewIdResourceName() { return record.get("resource-id"); }
    public CharSequence getText() { return record.get("text"); }
    public CharSequence getHintText() { return record.get("hint"); }
    public CharSequence getError() { return record.get("error"); }
    public CharSequence getContentDescription() { return record.get("content-desc"); }
    public int getTextSelectionStart() { return Integer.parseInt(record.get("cursor")); }
    public int getTextSelectionEnd() { return Integer.parseInt(record.get("cursor")); }
    public boolean isVisibleToUser() { return "true".equals(record.get("visible")); }
    public boolean isEnabled() { return "true".equals(record.get("enabled")); }
    public boolean isClickable() { return "true".equals(record.get("clickable")); }
    public boolean isLongClickable() { return "true".equals(record.get("long-clickable")); }
    public boolean isCheckable() { return "true".equals(record.get("checkable")); }
    public boolean isChecked() { return "true".equals(record.get("checked")); }
    public boolean isFocused() { return "true".equals(record.get("focused")); }
    public boolean isSelected() { return "true".equals(record.get("selected")); }
    public boolean isPassword() { return "true".equals(record.get("password")); }
    public boolean isScrollable() { return "true".equals(record.get("scrollable")); }
    public boolean isDismissable() { return "true".equals(record.get("dismissable")); }
    public boolean isEditable() { return "true".equals(record.get("editable")); }
    public boolean isMultiLine() { return false; }
    public boolean isShowingHintText() { return "true".equals(record.get("showing-hint")); }

    public void getBoundsInScreen(Rect bounds) {
        bounds.parse(record.get("bounds"));
    }

    public RangeInfo getRangeInfo() {
        return record.containsKey("progress") ? new RangeInfo(0, 10, Float.parseFloat(record.get("progress"))) : null;
    }

    public List<AccessibilityAction> getActionList() {
        return Arrays.stream(record.get("actions").split(" ")).map(AccessibilityAction::valueOf).toList();
    }

    public boolean refresh() {
        List<Map<String, String>> found = Phone.SYSTEM.ask("node", record.get("key"));
        found.forEach(fresh -> record = fresh);
        return !found.isEmpty();
    }

    public boolean performAction(int action, Bundle arguments) {
        List<Object> words = new ArrayList<>(List.of("action", record.get("key"), action));
        arguments.values.forEach((name, value) -> words.addAll(List.of(name, value)));
        return !Phone.SYSTEM.ask(words.toArray()).isEmpty();
    }

    @Override
    public int hashCode() {
        return record.get("key").hashCode();
    }
}
