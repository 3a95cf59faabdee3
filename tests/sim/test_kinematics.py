import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aric_jax.formats import transforms
from aric_jax.formats.cell import load_cell
from aric_jax.sim import kinematics, robot_shapes

JOINTS = np.random.default_rng(0).uniform(-2 * np.pi, 2 * np.pi, (300, 6))


def test_zero_joints_give_the_published_pose():
    assert transforms.to_vector(kinematics.forward(np.zeros(6))) == pytest.approx(
        [-0.8172, -0.2329, 0.0628, np.pi / 2, 0, 0]
    )


def test_forward_kinematics_match_the_joint_origins_of_universal_robots_description():
    origins = [  # x, y, z, roll, pitch, yaw
        (0, 0, 0.1625, 0, 0, 0),
        (0, 0, 0, np.pi / 2, 0, 0),
        (-0.425, 0, 0, 0, 0, 0),
        (-0.3922, 0, 0.1333, 0, 0, 0),
        (0, -0.0997, 0, np.pi / 2, 0, 0),
        (0, 0.0996, 0, np.pi / 2, np.pi, np.pi),
    ]
    position, rotation = np.zeros((len(JOINTS), 3)), Rotation.identity(len(JOINTS))
    for origin, angles in zip(origins, JOINTS.T, strict=True):
        position += rotation.apply(origin[:3])
        rotation = rotation * Rotation.from_euler("xyz", origin[3:]) * Rotation.from_rotvec(np.outer(angles, [0, 0, 1]))
    flange = kinematics.forward(JOINTS)
    assert flange[:, :3, 3] == pytest.approx(position) and flange[:, :3, :3] == pytest.approx(rotation.as_matrix())


def test_inverse_kinematics_stay_on_each_of_the_eight_branches():
    for joints in JOINTS:
        assert kinematics.solve(kinematics.forward(joints), joints) == pytest.approx(joints, abs=1e-7)
    assert np.isnan(kinematics.solve(transforms.rigid(position=(1.2, 0, 0.3)), kinematics.TOOL_DOWN)).all()


def test_the_gripper_has_its_published_stroke_and_lengths():
    finger, coupling = robot_shapes.finger(load_cell()), 0.012
    closed, opened = (finger.at(width)[-1].corners for width in (0, 0.14))
    assert (closed[:, 0].min(), opened[:, 0].min()) == pytest.approx((0, 0.07), abs=1e-6)
    assert (closed[:, 2].max() - coupling, opened[:, 2].max() - coupling) == pytest.approx((0.2328, 0.2098), abs=1e-4)
