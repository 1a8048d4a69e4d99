<?xml version="1.0" encoding="utf-8"?>
<LinearLayout xmlns:android="http://schemas.android.com/apk/res/android" style="@style/Page">
    <Button android:id="@+id/about.back" style="@style/Row" android:text="Back" />
    <TextView android:id="@+id/about.title" style="@style/Title" android:text="About tapproof" />
    <TextView
        android:id="@+id/about.body"
        style="@style/Row"
        android:text="Runs a plan on a phone and proves what happened." />
</LinearLayout>
