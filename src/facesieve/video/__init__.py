"""Reading and writing video, and linking detections from frame to frame.

Only `reading` and `writing` import PyAV, which is in the `video` extra. So import them only once there is a video.
"""
