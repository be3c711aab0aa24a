// An IP camera on loopback, from GStreamer's own RTSP server. The login is admin, p@ss/1.
// Usage: rtsp_server PORT PIPELINE [udp], where the pipeline ends in a payloader named pay0.

#include <gst/rtsp-server/rtsp-server.h>

int main(int argc, char** argv) {
    gst_init(&argc, &argv);
    GstRTSPServer* server = gst_rtsp_server_new();
    gst_rtsp_server_set_address(server, "127.0.0.1");
    gst_rtsp_server_set_service(server, argv[1]);

    GstRTSPAuth* auth = gst_rtsp_auth_new();
    gst_rtsp_auth_add_basic(auth, gst_rtsp_auth_make_basic("admin", "p@ss/1"),
                            gst_rtsp_token_new(GST_RTSP_TOKEN_MEDIA_FACTORY_ROLE, G_TYPE_STRING, "viewer", nullptr));
    gst_rtsp_server_set_auth(server, auth);

    GstRTSPMediaFactory* factory = gst_rtsp_media_factory_new();
    gst_rtsp_media_factory_set_launch(factory, argv[2]);
    if (argc > 3) gst_rtsp_media_factory_set_protocols(factory, GST_RTSP_LOWER_TRANS_UDP);
    gst_rtsp_media_factory_add_role(factory, "viewer", GST_RTSP_PERM_MEDIA_FACTORY_ACCESS, G_TYPE_BOOLEAN, TRUE,
                                    GST_RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, G_TYPE_BOOLEAN, TRUE, nullptr);
    gst_rtsp_mount_points_add_factory(gst_rtsp_server_get_mount_points(server), "/stream", factory);

    if (gst_rtsp_server_attach(server, nullptr) == 0) return 1;
    g_main_loop_run(g_main_loop_new(nullptr, FALSE));
    return 0;
}
