// The demo app: the mock phone's Home, Settings, About and Log in, with the same ids and words, so that one plan
// runs on both. It keeps nothing between launches.

import SwiftUI

@main
struct DemoApp: App {
    var body: some Scene {
        WindowGroup { RootView() }
    }
}

enum Page: String {
    case home, settings, about, login

    var title: String {
        switch self {
        case .home: return "OmniPilot Demo"
        case .settings: return "Settings"
        case .about: return "About OmniPilot"
        case .login: return "Your account"
        }
    }
}

struct RootView: View {
    @State private var page = Page.home
    @State private var isDark = false

    var body: some View {
        VStack(alignment: .leading, spacing: 20) {
            if page != .home {
                Button("Back") { page = .home }.accessibilityIdentifier("\(page.rawValue).back")
            }
            Text(page.title).font(.title).accessibilityIdentifier("\(page.rawValue).title")
            switch page {
            case .home:
                link("Settings", to: .settings)
                link("About", to: .about)
                link("Log in", to: .login)
            case .settings:
                SettingsView(isDark: $isDark)
            case .about:
                Text("Runs a plan on a phone and proves what happened.").accessibilityIdentifier("about.body")
            case .login:
                LoginView()
            }
        }
        .padding(24)
        .frame(maxWidth: .infinity, maxHeight: .infinity, alignment: .topLeading)
        .buttonStyle(.bordered)
        .textFieldStyle(.roundedBorder)
        // What is typed must read back as it was typed: this keyboard curls no quotes and corrects nothing.
        .keyboardType(.asciiCapable)
        .textInputAutocapitalization(.never)
        .autocorrectionDisabled()
        .preferredColorScheme(isDark ? .dark : .light)
    }

    private func link(_ text: String, to target: Page) -> some View {
        Button(text) { page = target }.accessibilityIdentifier("home.\(target.rawValue)")
    }
}

struct SettingsView: View {
    @Binding var isDark: Bool
    @State private var search = ""

    var body: some View {
        Toggle("Dark mode", isOn: $isDark).accessibilityIdentifier("settings.dark_mode")
        TextField("Search settings", text: $search).accessibilityIdentifier("settings.search")
        Text(isDark ? "Dark mode is On" : "Dark mode is Off").accessibilityIdentifier("settings.dark_mode.state")
    }
}

struct LoginView: View {
    @State private var user = ""
    @State private var password = ""
    @State private var isAccepted: Bool?

    var body: some View {
        TextField("User name", text: $user).accessibilityIdentifier("login.user")
        SecureField("Password", text: $password).accessibilityIdentifier("login.password")
        Button("Sign in") { isAccepted = password == "open-sesame" }.accessibilityIdentifier("login.submit")
        if isAccepted == true {
            Text("Welcome, \(user)").accessibilityIdentifier("login.welcome")
        } else if isAccepted == false {
            Text("Wrong password").accessibilityIdentifier("login.error")
        }
    }
}
