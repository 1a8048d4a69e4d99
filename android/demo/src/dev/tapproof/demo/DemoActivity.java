package dev.tapproof.demo;

import android.Manifest;
import android.app.Activity;
import android.content.Intent;
import android.os.Bundle;
import android.util.Log;
import android.view.View;
import android.widget.Switch;
import android.widget.TextView;
import android.widget.Toast;

/** The mock phone's Home, Settings and About, with the same ids, and a toast, a permission prompt and a crash. */
public final class DemoActivity extends Activity implements View.OnClickListener {
    private int page;
    private boolean darkMode;

    @Override
    protected void onCreate(Bundle saved) {
        super.onCreate(saved);
        follow(getIntent());
    }

    @Override
    protected void onNewIntent(Intent intent) {
        if (intent.getData() != null) {
            follow(intent);
        }
    }

    @Override
    public void onBackPressed() {
        if (page == R.layout.home) {
            super.onBackPressed();
        } else {
            show(R.layout.home);
        }
    }

    @Override
    public void onClick(View view) {
        int id = view.getId();
        if (id == R.id.home_settings) {
            show(R.layout.settings);
        } else if (id == R.id.home_about) {
            show(R.layout.about);
        } else if (id == R.id.settings_back || id == R.id.about_back) {
            show(R.layout.home);
        } else if (id == R.id.settings_dark_mode) {
            darkMode = !darkMode;
            showDarkMode();
        } else if (id == R.id.home_save) {
            Toast.makeText(this, "Saved", Toast.LENGTH_SHORT).show();
        } else if (id == R.id.home_camera) {
            requestPermissions(new String[] {Manifest.permission.CAMERA}, 0);
        } else if (id == R.id.home_crash) {
            throw new IllegalStateException("asked to crash");
        }
    }

    /** Opens the page that a link such as tapproof-demo://settings names, else Home. */
    private void follow(Intent intent) {
        String name = intent.getData() == null ? null : intent.getData().getHost();
        show("settings".equals(name) ? R.layout.settings : "about".equals(name) ? R.layout.about : R.layout.home);
    }

    private void show(int layout) {
        Log.i("Demo", "showing " + getResources().getResourceEntryName(layout));
        page = layout;
        setContentView(layout);
        for (View control : findViewById(android.R.id.content).getTouchables()) {
            control.setOnClickListener(this);
        }
        if (layout == R.layout.settings) {
            showDarkMode();
        }
    }

    private void showDarkMode() {
        ((Switch) findViewById(R.id.settings_dark_mode)).setChecked(darkMode);
        ((TextView) findViewById(R.id.settings_dark_mode_state)).setText("Dark mode is " + (darkMode ? "On" : "Off"));
    }
}
