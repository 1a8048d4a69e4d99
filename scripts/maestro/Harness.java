import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.lang.reflect.Constructor;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import kotlin.coroutines.EmptyCoroutineContext;
import kotlin.jvm.functions.Function3;
import kotlinx.coroutines.BuildersKt;
import maestro.Maestro;
import maestro.orchestra.MaestroCommand;
import maestro.orchestra.Orchestra;
import maestro.orchestra.error.ValidationError;
import maestro.orchestra.util.Env;
import maestro.orchestra.workspace.WorkspaceExecutionPlanner;
import maestro.orchestra.yaml.FlowParseException;
import maestro.orchestra.yaml.YamlCommandReader;
import org.openqa.selenium.devtools.CdpInfo;
import org.openqa.selenium.devtools.v147.v147Domains;

/**
 * Puts questions to Maestro's libraries: one JSON request on each line of stdin, one JSON answer on each line of stdout.
 *
 * <p>Maestro's command-line program is not on Maven Central, so this stands in for it. That program is also where the
 * analytics and the update check live, so neither exists here.
 */
public final class Harness {
    private static final ObjectMapper JSON = new ObjectMapper().setSerializationInclusion(JsonInclude.Include.NON_NULL);

    private static Maestro browser;

    public static void main(String[] arguments) throws Exception {
        var answers = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        // Whatever a library prints must not be taken for an answer.
        System.setOut(System.err);
        var requests = JSON.readerFor(JsonNode.class).<JsonNode>readValues(System.in);
        try {
            while (requests.hasNext()) {
                JsonNode request = requests.next();
                answers.println(JSON.writeValueAsString(switch (arguments[0]) {
                    case "parse" -> parse(Path.of(request.asText()));
                    case "choose" -> choose(request);
                    case "run" -> run(request);
                    default -> throw new IllegalArgumentException("unknown question: " + arguments[0]);
                }));
            }
        } finally {
            closeBrowser();
        }
        // The HTTP clients leave threads behind.
        System.exit(0);
    }

    private static Map<String, Object> parse(Path flow) {
        try {
            return Map.of("commands", YamlCommandReader.INSTANCE.readCommands(flow));
        } catch (RuntimeException | StackOverflowError error) {
            return refusal(error);
        }
    }

    private static Map<String, Object> choose(JsonNode request) {
        var paths = new LinkedHashSet<>(strings(request.get("paths")).stream().map(Path::of).toList());
        Path config = request.hasNonNull("config") ? Path.of(request.get("config").asText()) : null;
        try {
            var plan = WorkspaceExecutionPlanner.INSTANCE.plan(
                    paths, strings(request.get("include_tags")), strings(request.get("exclude_tags")), config);
            return Map.of(
                    "ordered", plan.getSequence().getFlows().stream().map(Path::toString).toList(),
                    "rest", plan.getFlowsToRun().stream().map(Path::toString).toList());
        } catch (RuntimeException error) {
            return refusal(error);
        }
    }

    /** One browser serves flow after flow, as in a suite. With `blank`, it first leaves the last flow's page. */
    private static Map<String, Object> run(JsonNode request) throws Exception {
        if (browser == null) {
            browser = Maestro.Companion.web(false, true, null);
        } else if (request.path("blank").asBoolean()) {
            browser.getDriver().launchApp("about:blank", Map.of());
        }
        var env = new LinkedHashMap<String, String>();
        request.get("env").fields().forEachRemaining(entry -> env.put(entry.getKey(), entry.getValue().asText()));
        Path flow = Path.of(request.get("flow").asText());
        Path artifacts = Path.of(request.get("artifacts").asText()).resolve(flow.getFileName());
        var result = runFlow(flow, env, Files.createDirectories(artifacts));
        if (request.path("close").asBoolean()) {
            closeBrowser();
        }
        return result;
    }

    private static void closeBrowser() {
        if (browser != null) {
            browser.close();
            browser = null;
        }
    }

    private static Map<String, Object> runFlow(Path flow, Map<String, String> given, Path artifacts)
            throws ReflectiveOperationException {
        var env = Env.INSTANCE.withDefaultEnvVars(
                Env.INSTANCE.withInjectedShellEnvVars(given), flow.toFile(), "chromium", null);
        List<MaestroCommand> commands = Env.INSTANCE.withEnv(YamlCommandReader.INSTANCE.readCommands(flow), env);
        var failures = new ArrayList<Throwable>();
        Orchestra orchestra = orchestra(artifacts, failures);
        try {
            Orchestra.FlowResult result = BuildersKt.runBlocking(
                    EmptyCoroutineContext.INSTANCE, (scope, continuation) -> orchestra.runFlow(commands, continuation));
            if (result.getSuccess()) {
                return Map.of("passed", true, "message", "");
            }
        } catch (Exception error) {
            failures.add(error);
        }
        return Map.of("passed", false, "message", String.valueOf(failures.get(failures.size() - 1).getMessage()));
    }

    /** Java cannot leave out Kotlin's default arguments, but can call the constructor that takes a mask of them. */
    private static Orchestra orchestra(Path artifacts, List<Throwable> failures)
            throws ReflectiveOperationException {
        Constructor<?> constructor = Arrays.stream(Orchestra.class.getConstructors())
                .filter(Constructor::isSynthetic)
                .findFirst()
                .orElseThrow();
        List<Class<?>> types = List.of(constructor.getParameterTypes());
        Object[] values = types.stream().map(Harness::placeholder).toArray();
        Function3<Integer, MaestroCommand, Throwable, Orchestra.ErrorResolution> onFailed = (index, command, error) -> {
            failures.add(error);
            return Orchestra.ErrorResolution.FAIL;
        };
        int defaulted = -1;
        for (var given : Map.of(Maestro.class, browser, Path.class, artifacts, Function3.class, onFailed).entrySet()) {
            int position = types.indexOf(given.getKey());
            values[position] = given.getValue();
            defaulted &= ~(1 << position);
        }
        values[types.lastIndexOf(int.class)] = defaulted;
        return (Orchestra) constructor.newInstance(values);
    }

    private static Object placeholder(Class<?> type) {
        if (type == boolean.class) {
            return false;
        }
        return type.isPrimitive() ? (Object) 0 : null;
    }

    private static Map<String, Object> refusal(Throwable error) {
        var answer = new LinkedHashMap<String, Object>();
        answer.put("error", error.getMessage() == null ? error.toString() : error.getMessage());
        if (error.getCause() instanceof FlowParseException cause) {
            answer.put("line", cause.getLocation().getLineNr());
            answer.put("file", cause.getContentPath().toString());
        }
        if (error instanceof ValidationError validation && validation.getDetail() != null) {
            answer.put("detail", validation.getDetail());
        }
        return answer;
    }

    private static List<String> strings(JsonNode array) {
        var strings = new ArrayList<String>();
        array.forEach(item -> strings.add(item.asText()));
        return strings;
    }

    /**
     * Selenium has DevTools bindings only for the browsers of its own time, and without them location, dark mode and
     * recording fail. The calls behind those have not changed, so this offers its newest bindings for our Chromium.
     */
    public static final class Bindings extends CdpInfo {
        public Bindings() {
            super(Integer.getInteger("chromium.major"), v147Domains::new);
        }
    }
}
