<?xml version="1.0" encoding="utf-8"?>
<LinearLayout xmlns:android="http://schemas.android.com/apk/res/android" style="@style/Page">
    <TextView android:id="@+id/home.title" style="@style/Title" android:text="tapproof demo" />
    <Button android:id="@+id/home.settings" style="@style/Row" android:text="Settings" />
    <Button android:id="@+id/home.about" style="@style/Row" android:text="About" />
    <Button android:id="@+id/home.save" style="@style/Row" android:text="Save" />
    <Button android:id="@+id/home.camera" style="@style/Row" android:text="Camera" />
    <Button android:id="@+id/home.crash" style="@style/Row" android:text="Crash" />
</LinearLayout>
