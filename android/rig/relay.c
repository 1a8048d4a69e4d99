/* Every stand-in program is this one. It hands its arguments and its three streams to the rig, and exits with the
 * status that the rig answers. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("RIG_SOCKET");
    strncpy(address.sun_path, path ? path : "/dev/programs", sizeof address.sun_path - 1);
    int rig = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(rig, (struct sockaddr *)&address, sizeof address)) return 127;

    uint32_t length = 0;
    for (int i = 0; i < argc; i++) length += strlen(argv[i]) + 1;
    int streams[] = {0, 1, 2};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof streams)] = {0};
    struct iovec body = {&length, sizeof length};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof streams), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), streams, sizeof streams);
    if (sendmsg(rig, &message, 0) < 0) return 127;
    for (int i = 0; i < argc; i++)
        if (write(rig, argv[i], strlen(argv[i]) + 1) < 0) return 127;

    unsigned char status;
    return read(rig, &status, 1) == 1 ? status : 127;
}
