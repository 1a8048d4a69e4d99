package dev.tapproof.helper;

import android.graphics.Point;
import android.graphics.Rect;
import android.os.Bundle;
import android.os.SystemClock;
import android.view.accessibility.AccessibilityNodeInfo;
import android.view.accessibility.AccessibilityNodeInfo.AccessibilityAction;
import android.view.accessibility.AccessibilityWindowInfo;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Reads every window as the XML of {@code uiautomator dump --windows}, with defaults left out and with what that tool
 * omits: hints, errors, nodes out of sight, scroll directions, ranges and toasts. It decides nothing about them.
 */
final class Tree {
    static final int DEEPEST = 256;
    private static final int MOST_NODES = 20000;
    /** One question to an app that hangs takes five seconds. */
    private static final int LONGEST_WALK_MS = 8000;
    private static final int UNANSWERED_MS = 4500;
    private static final int ACTION_SET_PROGRESS = 0x0102003d;
    private static final String ARGUMENT_PROGRESS = "android.view.accessibility.action.ARGUMENT_PROGRESS_VALUE";
    private static final Method HINT = Hidden.find(AccessibilityNodeInfo.class, "getHintText");
    private static final Method SHOWS_HINT = Hidden.find(AccessibilityNodeInfo.class, "isShowingHintText");
    private static final Method HEADING = Hidden.find(AccessibilityNodeInfo.class, "isHeading");
    private static final Method STATE = Hidden.find(AccessibilityNodeInfo.class, "getStateDescription");
    private static final Method DRAWING_ORDER = Hidden.find(AccessibilityNodeInfo.class, "getDrawingOrder");
    private static final String[] WINDOW_TYPES = {"", "TYPE_APPLICATION", "TYPE_INPUT_METHOD", "TYPE_SYSTEM"};

    private final Automation automation;
    private final Events events;
    private final Map<String, AccessibilityNodeInfo> lastRead = new HashMap<>();
    private final Rect bounds = new Rect();
    private StringBuilder xml;
    private long deadline;
    /** Why part of the tree is missing; null while none is. */
    private String cut;

    Tree(Automation automation, Events events) {
        this.automation = automation;
        this.events = events;
    }

    /** {@code picture}, which may be null, is waited for, so that the word on quiet holds for it too. */
    String read(Picture picture) throws ReflectiveOperationException, InterruptedException {
        List<Events.Toast> toasts = events.restart();
        lastRead.clear();
        cut = null;
        deadline = SystemClock.uptimeMillis() + LONGEST_WALK_MS;
        Point size = automation.screenSize();
        xml = new StringBuilder("<displays><display id=\"0\"");
        attribute("width", size.x);
        attribute("height", size.y);
        xml.append('>');
        List<AccessibilityWindowInfo> windows = automation.freshWindows();
        for (AccessibilityWindowInfo window : windows) {
            window(window);
        }
        if (windows.isEmpty()) {
            xml.append("<hierarchy>");
            node(automation.activeRoot(), 0);
            xml.append("</hierarchy>");
        }
        for (Events.Toast toast : toasts) {
            xml.append("<toast");
            attribute("text", toast.text);
            attribute("package", toast.owner);
            xml.append("/>");
        }
        if (cut != null) {
            xml.append("<truncated");
            attribute("why", cut);
            xml.append("/>");
        }
        if (picture != null) {
            picture.join();
        }
        if (events.isQuiet()) {
            xml.append("<quiet/>");
        }
        return xml.append("</display></displays>").toString();
    }

    /** Refuses unless a node of the last read is still under the point, and still says the same. */
    void requireUnmoved(String key, int x, int y) throws Refusal {
        AccessibilityNodeInfo node = lastRead.get(key);
        String before = node == null ? null : wording(node);
        if (node == null || !node.refresh()) {
            throw Refusal.stale("the element has gone");
        }
        node.getBoundsInScreen(bounds);
        if (!bounds.contains(x, y) || !node.isVisibleToUser() || !wording(node).equals(before)) {
            // The node now holds what the host has not seen.
            lastRead.remove(key);
            throw Refusal.stale("the element has moved or changed");
        }
    }

    /** {@code value} is a number in the slider's own range, or a percentage of it. */
    void slide(String key, String value) throws Refusal {
        AccessibilityNodeInfo slider = lastRead.get(key);
        if (slider == null || !slider.refresh()) {
            throw Refusal.stale("the slider has gone");
        }
        AccessibilityNodeInfo.RangeInfo range = slider.getRangeInfo();
        if (range == null) {
            throw Refusal.refused("the slider does not tell its range");
        }
        float position = Float.parseFloat(value.replace("%", ""));
        if (value.endsWith("%")) {
            position = range.getMin() + (range.getMax() - range.getMin()) * position / 100;
        }
        if (position < range.getMin() || position > range.getMax()) {
            throw Refusal.refused("the slider runs from " + range.getMin() + " to " + range.getMax());
        }
        Bundle arguments = new Bundle();
        arguments.putFloat(ARGUMENT_PROGRESS, position);
        if (position != range.getCurrent() && !slider.performAction(ACTION_SET_PROGRESS, arguments)) {
            throw Refusal.refused("the slider cannot be set; drag it instead");
        }
    }

    /** Null before Android 8. */
    static Boolean showsHint(AccessibilityNodeInfo node) {
        return (Boolean) Hidden.call(SHOWS_HINT, node);
    }

    private void window(AccessibilityWindowInfo window) {
        int type = window.getType();
        window.getBoundsInScreen(bounds);
        xml.append("<window");
        attribute("type", type > 0 && type < WINDOW_TYPES.length ? WINDOW_TYPES[type] : "TYPE_OVERLAY");
        attribute("layer", window.getLayer());
        attribute("bounds", bounds.toShortString());
        flag("focused", window.isFocused());
        long asked = SystemClock.uptimeMillis();
        AccessibilityNodeInfo root = type == AccessibilityWindowInfo.TYPE_INPUT_METHOD ? null : window.getRoot();
        flag("unanswered", root == null && SystemClock.uptimeMillis() - asked >= UNANSWERED_MS);
        xml.append("><hierarchy>");
        if (type != AccessibilityWindowInfo.TYPE_INPUT_METHOD) {
            // Only a gap in an app's own window makes the read incomplete.
            String cutBefore = cut;
            node(root, 0);
            if (type != AccessibilityWindowInfo.TYPE_APPLICATION && !window.isFocused()) {
                cut = cutBefore;
            }
        }
        xml.append("</hierarchy></window>");
    }

    private void node(AccessibilityNodeInfo node, int depth) {
        if (node == null || depth > DEEPEST || lastRead.size() >= MOST_NODES) {
            cut = node == null ? "the app did not give one of its views"
                    : depth > DEEPEST ? "it is over " + DEEPEST + " levels deep"
                    : "it has over " + MOST_NODES + " elements";
            return;
        }
        // The hash is made of the window's and the view's ids, so it lasts as long as the view does.
        String key = Integer.toHexString(node.hashCode());
        while (lastRead.containsKey(key)) {
            key += "+";
        }
        lastRead.put(key, node);
        xml.append("<node");
        attribute("key", key);
        describe(node);
        xml.append('>');
        for (int i = 0; i < node.getChildCount(); i++) {
            if (SystemClock.uptimeMillis() > deadline) {
                cut = "it took over " + LONGEST_WALK_MS + " ms to read";
                break;
            }
            node(node.getChild(i), depth + 1);
        }
        xml.append("</node>");
    }

    private void describe(AccessibilityNodeInfo node) {
        node.getBoundsInScreen(bounds);
        attribute("class", node.getClassName());
        attribute("package", node.getPackageName());
        attribute("resource-id", node.getViewIdResourceName());
        attribute("text", node.getText());
        attribute("content-desc", node.getContentDescription());
        attribute("state", Hidden.call(STATE, node));
        attribute("bounds", bounds.toShortString());
        attribute("drawing-order", Hidden.call(DRAWING_ORDER, node));
        attribute("displayed", node.isVisibleToUser() ? null : "false");
        attribute("enabled", node.isEnabled() ? null : "false");
        flag("clickable", node.isClickable());
        flag("long-clickable", node.isLongClickable());
        flag("checkable", node.isCheckable());
        flag("checked", node.isChecked());
        flag("focused", node.isFocused());
        flag("selected", node.isSelected());
        flag("password", node.isPassword());
        flag("scrollable", node.isScrollable());
        flag("dismissable", node.isDismissable());
        flag("heading", Boolean.TRUE.equals(Hidden.call(HEADING, node)));
        if (node.isEditable()) {
            flag("editable", true);
            attribute("hint", Hidden.call(HINT, node));
            attribute("showing-hint", showsHint(node));
            attribute("error", node.getError());
        }
        if (node.getRangeInfo() != null) {
            attribute("progress", node.getRangeInfo().getCurrent());
        }
        if (node.isScrollable()) {
            List<AccessibilityAction> actions = node.getActionList();
            attribute("scrolls", (actions.contains(AccessibilityAction.ACTION_SCROLL_UP) ? "up " : "")
                    + (actions.contains(AccessibilityAction.ACTION_SCROLL_DOWN) ? "down " : "")
                    + (actions.contains(AccessibilityAction.ACTION_SCROLL_LEFT) ? "left " : "")
                    + (actions.contains(AccessibilityAction.ACTION_SCROLL_RIGHT) ? "right " : "")
                    + (actions.contains(AccessibilityAction.ACTION_SCROLL_BACKWARD) ? "backward " : "")
                    + (actions.contains(AccessibilityAction.ACTION_SCROLL_FORWARD) ? "forward " : ""));
        }
    }

    /** Without digits, so that a running clock can still be tapped. */
    private static String wording(AccessibilityNodeInfo node) {
        return (node.getText() + "\n" + node.getContentDescription()).replaceAll("\\p{Nd}", "");
    }

    private void flag(String name, boolean set) {
        attribute(name, set ? "true" : null);
    }

    private void attribute(String name, Object value) {
        if (value == null) {
            return;
        }
        String text = value.toString();
        xml.append(' ').append(name).append("=\"");
        for (int i = 0; i < text.length(); i++) {
            char c = text.charAt(i);
            if (c < ' ' || c == '"' || c == '&' || c == '<' || c == '>') {
                xml.append("&#").append((int) c).append(';');
            } else {
                xml.append(c);
            }
        }
        xml.append('"');
    }
}
