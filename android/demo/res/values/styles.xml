<?xml version="1.0" encoding="utf-8"?>
<resources>
    <style name="Demo" parent="android:Theme.Material.Light.NoActionBar" />

    <!-- It takes the first focus, so that no field opens the keyboard unasked. -->
    <style name="Page">
        <item name="android:layout_width">match_parent</item>
        <item name="android:layout_height">match_parent</item>
        <item name="android:focusableInTouchMode">true</item>
        <item name="android:orientation">vertical</item>
        <item name="android:padding">16dp</item>
    </style>

    <style name="Row">
        <item name="android:layout_width">match_parent</item>
        <item name="android:layout_height">48dp</item>
        <item name="android:gravity">center_vertical</item>
        <item name="android:textAllCaps">false</item>
    </style>

    <style name="Title" parent="Row">
        <item name="android:textSize">24sp</item>
    </style>
</resources>
