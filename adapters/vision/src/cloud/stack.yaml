AWSTemplateFormatVersion: "2010-09-09"
Description: An OmniParser server for tapproof. It admits one address, speaks only TLS, and stops itself when idle.

Parameters:
  Image:
    Type: AWS::EC2::Image::Id
    Description: Ubuntu 24.04 with NVIDIA's driver
  InstanceType:
    Type: String
  Allowed:
    Type: String
    Description: The addresses that may connect
    AllowedPattern: '^\d{1,3}(\.\d{1,3}){3}/(2[4-9]|3[0-2])$'
  IdleMinutes:
    Type: Number
    MinValue: 20
    MaxValue: 720
  QuietPeriods:
    Type: Number
    Description: How many periods of five minutes with an idle processor make the alarm stop it
  Certificate:
    Type: String
    Description: PEM, in base64
  Key:
    Type: String
    Description: PEM, in base64
    NoEcho: true
  Fingerprint:
    Type: String
    Description: The SHA-256 of the certificate

Resources:
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The OmniParser server of tapproof
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 8443, ToPort: 8443, CidrIp: !Ref Allowed}

  # It has no role and no key pair: it can call nothing in the account, and nobody can log in.
  Server:
    Type: AWS::EC2::Instance
    Properties:
      ImageId: !Ref Image
      InstanceType: !Ref InstanceType
      SecurityGroupIds: [!GetAtt Firewall.GroupId]
      InstanceInitiatedShutdownBehavior: stop
      MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 128, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      Tags:
        - {Key: Name, Value: !Ref "AWS::StackName"}
      UserData:
        Fn::Base64: !Sub |
          #!/bin/bash
          set -euo pipefail
          # Until the timer below is running, any failure turns the machine off.
          trap poweroff ERR

          cat >/usr/local/sbin/omniparser-idle <<'END'
          #!/bin/bash
          # The file is on a tmpfs, so each boot counts as a use.
          used=/run/omniparser-used
          [ -e "$used" ] || install -m 666 /dev/null "$used"
          [ -n "$(find "$used" -mmin -${IdleMinutes})" ] || poweroff
          END
          cat >/etc/systemd/system/omniparser-idle.service <<'END'
          [Service]
          Type=oneshot
          ExecStart=/bin/bash /usr/local/sbin/omniparser-idle
          END
          cat >/etc/systemd/system/omniparser-idle.timer <<'END'
          [Timer]
          OnCalendar=minutely
          [Install]
          WantedBy=timers.target
          END
          systemctl daemon-reload
          systemctl enable --now omniparser-idle.timer
          trap - ERR

          useradd --system --create-home --home-dir /opt/omniparser omniparser
          install -d -m 750 -g omniparser /etc/omniparser
          base64 -d >/etc/omniparser/certificate.pem <<<'${Certificate}'
          base64 -d >/etc/omniparser/key.pem <<<'${Key}'

          cat >/etc/omniparser/install <<'END'
          #!/bin/bash
          # Upstream's own list of requirements is unpinned, and its newest transformers cannot load Florence-2.
          set -euo pipefail
          [ -e installed ] && exit
          rm -rf source
          git init -q source
          git -C source fetch -q --depth 1 https://github.com/microsoft/OmniParser 354021201345a96178360b28733573e27269f2de
          git -C source checkout -q FETCH_HEAD
          python3 -m venv venv
          venv/bin/pip install -q --no-cache-dir torch==2.6.0 torchvision==0.21.0 transformers==4.49.0 timm==1.0.15 \
            accelerate==1.4.0 einops==0.8.0 easyocr==1.7.2 supervision==0.18.0 numpy==1.26.4 openai==1.3.5 \
            opencv-python-headless==4.10.0.84 pillow==11.1.0 huggingface-hub==0.29.3 fastapi==0.115.11 uvicorn==0.34.0
          download() { venv/bin/huggingface-cli download --quiet microsoft/OmniParser-v2.0 "$@" --local-dir source/weights; }
          download icon_detect_v3/model.pt || download icon_detect_v3/model.pt --revision refs/pr/37
          download icon_caption/{config.json,generation_config.json,model.safetensors}
          # The code tells which model it has by this name.
          mv source/weights/icon_caption source/weights/icon_caption_florence
          touch installed
          END

          cat >/etc/omniparser/serve.py <<'END'
          """Upstream's server, behind TLS, noting each use."""

          import sys
          from pathlib import Path
          from unittest.mock import MagicMock

          import uvicorn

          # It builds a PaddleOCR on import, with arguments that current releases refuse, and never uses it.
          sys.modules["paddleocr"] = MagicMock()
          sys.path.insert(0, "source/omnitool/omniparserserver")
          sys.argv[1:] = ["--caption_model_path", "source/weights/icon_caption_florence", "--device", "cuda"]
          from omniparserserver import app


          @app.middleware("http")
          async def note_use(request, call_next):
              if request.url.path == "/parse/":
                  Path("/run/omniparser-used").write_text("used")
              return await call_next(request)


          keys = {"ssl_certfile": "/etc/omniparser/certificate.pem", "ssl_keyfile": "/etc/omniparser/key.pem"}
          uvicorn.run(app, host="0.0.0.0", port=8443, access_log=False, **keys)
          END

          # A set-up that fails is tried again, at this boot and the next, while the timer's clock runs on.
          cat >/etc/systemd/system/omniparser.service <<'END'
          [Unit]
          Wants=network-online.target omniparser-idle.service
          After=network-online.target omniparser-idle.service
          [Service]
          User=omniparser
          WorkingDirectory=/opt/omniparser
          ExecStartPre=+/bin/sh -c 'dpkg -s python3-venv git >/dev/null || { apt-get update -q && apt-get install -qy python3-venv git; }'
          ExecStartPre=/bin/bash /etc/omniparser/install
          ExecStart=/opt/omniparser/venv/bin/python /etc/omniparser/serve.py
          TimeoutStartSec=infinity
          Restart=always
          RestartSec=30
          NoNewPrivileges=yes
          StandardOutput=journal+console
          [Install]
          WantedBy=multi-user.target
          END
          systemctl daemon-reload
          systemctl enable --now --no-block omniparser.service

  # So that the URL outlives a stop.
  Address:
    Type: AWS::EC2::EIP
    Properties:
      Domain: vpc
      InstanceId: !Ref Server

  # For a machine that never got as far as its own timer.
  Backstop:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Stops tapproof's OmniParser server once its processor has been idle for long
      Namespace: AWS/EC2
      MetricName: CPUUtilization
      Dimensions:
        - {Name: InstanceId, Value: !Ref Server}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: !Ref QuietPeriods
      ComparisonOperator: LessThanThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [!Sub "arn:${AWS::Partition}:automate:${AWS::Region}:ec2:stop"]

Outputs:
  InstanceId:
    Value: !Ref Server
  Url:
    Value: !Sub "https://${Address}:8443"
  Fingerprint:
    Value: !Ref Fingerprint
