package dev.tapproof.helper;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;

/** Reaches members that are hidden, or newer than the Android 6 classes which the helper is compiled against. */
final class Hidden {
    private Hidden() {}

    /** Null where this Android does not have it. */
    static Method find(Class<?> owner, String name, Class<?>... parameters) {
        try {
            return owner.getMethod(name, parameters);
        } catch (NoSuchMethodException absent) {
            return null;
        }
    }

    /** Null if the method is. Throws what the method throws. */
    static Object call(Method method, Object target, Object... arguments) {
        if (method == null) {
            return null;
        }
        try {
            return method.invoke(target, arguments);
        } catch (InvocationTargetException thrown) {
            Throwable cause = thrown.getCause();
            throw cause instanceof RuntimeException ? (RuntimeException) cause : new IllegalStateException(cause);
        } catch (IllegalAccessException closed) {
            throw new IllegalStateException(closed);
        }
    }
}
