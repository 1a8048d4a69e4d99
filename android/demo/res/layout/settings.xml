<?xml version="1.0" encoding="utf-8"?>
<LinearLayout xmlns:android="http://schemas.android.com/apk/res/android" style="@style/Page">
    <Button android:id="@+id/settings.back" style="@style/Row" android:text="Back" />
    <TextView android:id="@+id/settings.title" style="@style/Title" android:text="Settings" />
    <Switch android:id="@+id/settings.dark_mode" style="@style/Row" android:text="Dark mode" />
    <EditText
        android:id="@+id/settings.search"
        style="@style/Row"
        android:hint="Search settings"
        android:inputType="textNoSuggestions" />
    <TextView android:id="@+id/settings.dark_mode.state" style="@style/Row" android:text="Dark mode is Off" />
</LinearLayout>
